import os
import subprocess
import sys

import pytest

from app.host.cgroups import memory_limit_bytes
from app.host.throttling import ThrottleWatch
from tests.support.kernel import FAULTS

V2 = "/", "cg", "cgroup2", "rw,nsdelegate"
SERVICE = "/lab.slice/benchd.service"


def v1(shown):
    others = (shown, "cpuset", "cgroup", "rw,cpuset"), ("/", "unified", "cgroup2", "rw")
    return (shown, "cg", "cgroup", "rw,cpu,cpuacct"), (shown, "cg", "cgroup", "rw,memory"), *others


def in_v1(path):
    return f"5:cpuset:/\n4:memory:{path}\n2:cpu,cpuacct:{path}\n1:name=systemd:/other\n0::/\n"


# What /proc/self/cgroup says, the mounts, the folder with the limit, and whether that binds this process.
LAYOUTS = {
    "a service": (f"0::{SERVICE}\n", [V2], f"cg{SERVICE}", True),
    "its slice": (f"0::{SERVICE}\n", [V2], "cg/lab.slice", True),
    "another service": (f"0::{SERVICE}\n", [V2], "cg/lab.slice/other.service", False),
    "a container's namespace": ("0::/\n", [V2], "cg", True),
    "a service in a container": (f"0::{SERVICE}\n", [V2], "cg", True),
    "outside the namespace": ("0::/../other\n", [V2], "cg", False),
    "odd names": ("0::/a\\x2db/c:d e\n", [("/a\\x2db", "c g", "cgroup2", "rw")], "c g/c:d e", True),
    "a service in v1": (in_v1(SERVICE), v1("/"), f"cg{SERVICE}", True),
    "its slice in v1": (in_v1(SERVICE), v1("/"), "cg/lab.slice", True),
    "a container in v1": (in_v1("/docker/ab12"), v1("/docker/ab12"), "cg", True),
    "another container's mount": (in_v1("/docker/ab12"), v1("/docker/ab"), "cg", False),
    "another controller": (in_v1("/"), v1("/"), "cpuset", False),
}


@pytest.mark.parametrize(("membership", "mounts", "folder", "binds"), LAYOUTS.values(), ids=LAYOUTS)
def test_limits_come_from_the_cgroups_that_hold_this_process(kernel, membership, mounts, folder, binds):
    kernel.join_cgroup(membership, *mounts)
    limit = "memory.max" if len(mounts) == 1 else "memory.limit_in_bytes"
    kernel.write({f"{folder}/{limit}": "5000\n", f"{folder}/cpu.stat": "nr_periods 5\nnr_throttled 2\n"})
    assert memory_limit_bytes(kernel.proc) == (5000 if binds else None)
    watch = ThrottleWatch(kernel.sys, kernel.proc)
    kernel.write({f"{folder}/cpu.stat": "nr_periods 8\nnr_throttled 2\n"})
    assert watch.causes() == []
    kernel.write({f"{folder}/cpu.stat": "nr_periods 9\nnr_throttled 3\n"})
    assert watch.causes() == (["quota"] if binds else [])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("lab.slice/memory.max", "3000\n"),
        ("lab.slice/memory.high", "3000\n"),
        ("memory.stat", "cache 12\nhierarchical_memory_limit 3000\nhierarchical_memsw_limit 9\n"),
    ],
)
def test_the_lowest_memory_limit_counts(kernel, name, content):
    kernel.join_cgroup(f"0::{SERVICE}\n", V2)
    kernel.write({f"cg{SERVICE}/memory.max": "5000\n", "cg/memory.max": "max\n", f"cg/{name}": content})
    assert memory_limit_bytes(kernel.proc) == 3000


def test_the_default_memory_limit_leaves_room_under_the_services_own(kernel):
    kernel.join_cgroup(f"0::{SERVICE}\n", V2)
    kernel.write({f"cg{SERVICE}/memory.max": "500000000\n"})
    code = "from app.settings import Settings; print(Settings().memory_limit_bytes)"
    environment = os.environ | kernel.environment() | {"BENCHD_MEMORY_LIMIT_BYTES": ""}
    assert int(subprocess.check_output([sys.executable, "-c", code], env=environment)) == 400_000_000


@pytest.mark.parametrize("fault", FAULTS)
def test_a_failing_file_hides_only_its_own_limit(kernel, fault):
    kernel.join_cgroup(f"0::{SERVICE}\n", V2)
    kernel.write({f"cg{SERVICE}/memory.max": fault, "cg/lab.slice/memory.max": "5000\n"})
    assert memory_limit_bytes(kernel.proc) == 5000
    for name in ("cgroup", "mountinfo"):
        kernel.join_cgroup(f"0::{SERVICE}\n", V2)
        kernel.write({f"proc/self/{name}": fault})
        assert memory_limit_bytes(kernel.proc) is None
