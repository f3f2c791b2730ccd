"""Facts about this machine and this process, as reports give them."""

import contextlib
import os
import platform
import resource
import sys
import time
from collections.abc import Set
from pathlib import Path

import psutil

import benchd
from app.engine.cpus import cpufreq
from app.engine.throttling import ThrottleWatch
from benchd.reports import BackgroundLoad, Machine

# The kernel counts CPU time in ticks of 10 ms, so shorter spans would be mostly rounding.
MIN_LOAD_WINDOW_S = 0.25


def _proc_fields(path: str) -> dict[str, str]:
    """The first value of each key in a `key: value` file of /proc."""
    pairs = [line.partition(":") for line in Path(path).read_text(errors="replace").splitlines()]
    return {key.strip(): value.strip() for key, _, value in reversed(pairs)}


def _cpu_name() -> str:
    if sys.platform == "linux":
        fields = _proc_fields("/proc/cpuinfo")
        for key in ("model name", "Model", "Hardware", "uarch"):  # x86, Raspberry Pi, other Arm, RISC-V
            if fields.get(key):
                return fields[key]
    return platform.processor() or platform.machine()


def describe_machine(name: str, pool: str, cpus: Set[int]) -> Machine:
    governors = sorted({governor for cpu in cpus if (governor := cpufreq(cpu, "scaling_governor"))})
    return Machine(
        name=name,
        pool=pool,
        cpu=_cpu_name(),
        architecture=platform.machine(),
        cores=len(cpus),
        governor=",".join(governors) or None,
        memory_bytes=psutil.virtual_memory().total,
        os=f"{platform.system()} {platform.release()}",
        benchd_version=benchd.__version__,
    )


def peak_rss_bytes() -> int:
    # On Linux `ru_maxrss` can be inherited from the parent; `VmHWM` belongs to this process.
    if sys.platform == "linux":
        return int(_proc_fields("/proc/self/status")["VmHWM"].split()[0]) * 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def forget_peak_rss() -> None:
    """Starts the peak again from what is resident now. Only Linux can."""
    with contextlib.suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")


class LoadMeter:
    """Measures what other processes take from the machine, from its creation until `read`."""

    def __init__(self) -> None:
        self._throttling = ThrottleWatch()
        self._load_average = os.getloadavg()[0]
        self._start = psutil.cpu_times()
        self._start_s = time.monotonic()
        self._own_start_s = time.process_time()

    def read(self, workers_cpu_s: float = 0) -> BackgroundLoad:
        """`workers_cpu_s` is the CPU time of the job's other processes in the same span."""
        elapsed_s = time.monotonic() - self._start_s
        now, own_s = psutil.cpu_times(), time.process_time() - self._own_start_s + workers_cpu_s
        throttled = self._throttling.causes()
        if elapsed_s < MIN_LOAD_WINDOW_S:
            return BackgroundLoad(
                load_average_1m=self._load_average, cpu_pct=None, steal_pct=None, throttled=throttled
            )
        idle_s, waiting_s, stolen_s = (
            getattr(now, state, 0) - getattr(self._start, state, 0) for state in ("idle", "iowait", "steal")
        )
        capacity_s = elapsed_s * (psutil.cpu_count() or 1)
        # Idle time is measured exactly where busy time is only sampled, so count down from the whole.
        others_s = capacity_s - idle_s - waiting_s - stolen_s - own_s
        return BackgroundLoad(
            load_average_1m=self._load_average,
            cpu_pct=round(100 * max(others_s, 0) / capacity_s, 1),
            steal_pct=round(100 * stolen_s / capacity_s, 1),
            throttled=throttled,
        )
