"""Facts about this machine and this process, as reports give them."""

import contextlib
import os
import platform
import sys
import time
from collections.abc import Set
from pathlib import Path

import psutil

import benchd
from app.host import memory
from app.host.cpu_name import cpu_name
from app.host.cpus import CAN_PIN, SYSFS, cpufreq
from app.host.emulation import emulator
from app.host.reading import PROC, or_none, read_field, read_text
from app.host.throttling import ThrottleWatch
from benchd.reports import BackgroundLoad, Machine

# The kernel counts CPU time in ticks of 10 ms, so shorter spans would be mostly rounding.
MIN_LOAD_WINDOW_S = 0.25
_CLEAR_REFS = PROC / "self/clear_refs"


def governor_of(cpus: Set[int], sysfs: Path = SYSFS) -> str | None:
    governors = {cpufreq(cpu, "scaling_governor", sysfs) for cpu in cpus}
    return ",".join(sorted(filter(str.isidentifier, governors))) or None


def describe_machine(name: str, pool: str, cpus: Set[int]) -> Machine:
    return Machine(
        name=name,
        pool=pool,
        cpu=cpu_name(PROC),
        architecture=platform.machine(),
        cores=len(cpus),
        governor=governor_of(cpus),
        memory_bytes=memory.total_bytes(),
        os=f"{platform.system()} {platform.release()}",
        benchd_version=benchd.__version__,
        emulator=emulator(PROC),
        unavailable=_unavailable(),
    )


def _unavailable() -> list[str]:
    abilities = {
        "pinning": CAN_PIN,
        "throttling_check": ThrottleWatch().sees_heat,
        "peak_memory_reset": os.access(_CLEAR_REFS, os.W_OK),
    }
    return [name for name, is_there in abilities.items() if not is_there]


def peak_rss_bytes() -> int:
    if sys.platform == "win32":
        return int(psutil.Process().memory_info().peak_wset)
    import resource

    # On Linux `ru_maxrss` can be inherited from the parent; `VmHWM` belongs to this process.
    if peak_kib := read_field(PROC / "self/status", "VmHWM"):
        return peak_kib * 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak * 1024


def forget_peak_rss() -> None:
    """Resets the peak to the memory that is resident now. It does nothing outside Linux."""
    with contextlib.suppress(OSError):
        _CLEAR_REFS.write_text("5")


def queued_ns() -> int:
    """How long this thread has been ready to run while others had its CPU. 0 if the system does not say."""
    return or_none(lambda: int(read_text(PROC / "thread-self/schedstat").split()[1])) or 0


def load_average_1m() -> float | None:
    if sys.platform == "win32":
        return None
    return or_none(lambda: os.getloadavg()[0])


class LoadMeter:
    """Measures what other processes take from the machine, from its creation until `read`."""

    def __init__(self) -> None:
        self._throttling = ThrottleWatch()
        self._load_average = load_average_1m()
        self._start = or_none(psutil.cpu_times)
        self._start_s = time.perf_counter()
        self._own_start_s = time.process_time()

    def read(self, workers_cpu_s: float = 0) -> BackgroundLoad:
        """`workers_cpu_s` is the CPU time of the job's other processes in the same span."""
        elapsed_s = time.perf_counter() - self._start_s
        now, own_s = or_none(psutil.cpu_times), time.process_time() - self._own_start_s + workers_cpu_s
        throttled = self._throttling.causes()
        # Counters that stand still, as in some sandboxes, would read as a machine that is never idle.
        is_counted = self._start is not None and now is not None and now != self._start
        if elapsed_s < MIN_LOAD_WINDOW_S or not is_counted:
            return BackgroundLoad(
                load_average_1m=self._load_average, cpu_pct=None, steal_pct=None, throttled=throttled
            )
        idle_s, waiting_s, stolen_s = (
            getattr(now, state, 0) - getattr(self._start, state, 0) for state in ("idle", "iowait", "steal")
        )
        capacity_s = elapsed_s * (psutil.cpu_count() or 1)
        cpu_pct, steal_pct = others_pct(capacity_s, idle_s + waiting_s, stolen_s, own_s)
        return BackgroundLoad(
            load_average_1m=self._load_average, cpu_pct=cpu_pct, steal_pct=steal_pct, throttled=throttled
        )


def others_pct(capacity_s: float, idle_s: float, stolen_s: float, own_s: float) -> tuple[float, float]:
    """The shares of all CPUs that other processes and a hypervisor took."""
    # Idle time is exact but busy time is only sampled, so subtract from the capacity.
    others_s = max(capacity_s - idle_s - stolen_s - own_s, 0)
    return round(100 * others_s / capacity_s, 1), round(100 * stolen_s / capacity_s, 1)
