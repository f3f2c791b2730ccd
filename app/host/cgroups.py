"""The control groups that limit this process: its own, and those above it, such as a systemd slice."""

import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from app.host.reading import PROC, read_field, read_integer, read_text

_MEMBERSHIP = re.compile(r"^\d+:(?P<controllers>[^:\n]*):(?P<path>/.*)$", re.MULTILINE)
_MOUNT = re.compile(
    r"^\S+ \S+ \S+ (?P<root>\S+) (?P<point>\S+) .* - (?P<type>cgroup2?) \S* (?P<options>\S+)$", re.MULTILINE
)
# Past `memory.high` the kernel slows a process down, which spoils a measurement.
_MEMORY_LIMITS = "memory.max", "memory.high", "memory.limit_in_bytes"


def folders(controller: str, proc: Path = PROC) -> Iterator[Path]:
    """The folders of this process's cgroup and of each ancestor that it can see, in cgroups v1 and v2."""
    own = {
        name: PurePosixPath(line["path"])
        for line in _MEMBERSHIP.finditer(read_text(proc / "self/cgroup"))
        for name in line["controllers"].split(",")
    }
    for mount in _MOUNT.finditer(read_text(proc / "self/mountinfo")):
        if mount["type"] == "cgroup2":
            path = own.get("")  # The line for v2 names no controller.
        elif controller in mount["options"].split(","):
            path = own.get(controller)
        else:
            continue
        # A container mounts only its own part of the tree. A path with `..` lies outside its namespace.
        root = _unescaped(mount["root"])
        if path and path.is_relative_to(root) and ".." not in (below := path.relative_to(root)).parts:
            yield from (Path(_unescaped(mount["point"]), each) for each in (below, *below.parents))


def _unescaped(path: str) -> str:
    """In a mount's path, the kernel writes a space or a backslash as an octal number."""
    return re.sub(r"\\([0-7]{3})", lambda escape: chr(int(escape[1], 8)), path)


def memory_limit_bytes(proc: Path = PROC) -> int | None:
    """The lowest limit. Where there is none, v2 gives None and v1 a huge number."""
    limits = []
    for folder in folders("memory", proc):
        limits += [read_integer(folder / name) for name in _MEMORY_LIMITS]
        # In v1 this also covers the ancestors that a container cannot see.
        limits.append(read_field(folder / "memory.stat", "hierarchical_memory_limit"))
    return min((limit for limit in limits if limit and limit > 0), default=None)
