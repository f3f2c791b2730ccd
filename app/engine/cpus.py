"""Which CPUs a process may use, and which of them are measured."""

import contextlib
import os
import sys
from collections.abc import Set
from pathlib import Path

SYSFS = Path("/sys/devices/system/cpu")


def allowed_cpus() -> frozenset[int]:
    if sys.platform == "linux":
        return frozenset(os.sched_getaffinity(0))
    return frozenset(range(os.cpu_count() or 1))


def confine(cpus: Set[int], pid: int | str = "self") -> None:
    """Moves every thread of a process. Only Linux can."""
    if sys.platform == "linux":
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            for thread in Path(f"/proc/{pid}/task").iterdir():
                with contextlib.suppress(ProcessLookupError):
                    os.sched_setaffinity(int(thread.name), cpus)


def cpufreq(cpu: int, entry: str, sysfs: Path = SYSFS) -> str | None:
    try:
        return (sysfs / f"cpu{cpu}" / "cpufreq" / entry).read_text().strip()
    except OSError:
        return None


def top_frequency_khz(cpu: int, sysfs: Path = SYSFS) -> int:
    """0 where the kernel does not say."""
    states = (cpufreq(cpu, "stats/time_in_state", sysfs) or "").split()[::2]
    written = states or [cpufreq(cpu, "cpuinfo_max_freq", sysfs) or ""]
    return max((int(frequency) for frequency in written if frequency.isdigit()), default=0)


def measured_cpus(cpus: frozenset[int], threads: int, sysfs: Path = SYSFS) -> frozenset[int]:
    """All but the slowest CPU, which is left to the server, unless the threads need that one too.

    Among the rest the kernel places the threads, as it would in an application.
    """
    if threads >= len(cpus) or sys.platform != "linux":
        return cpus
    return cpus - {min(cpus, key=lambda cpu: (top_frequency_khz(cpu, sysfs), cpu))}
