"""Bounds a native call that may never end, or may take all memory. No exception can interrupt such a call."""

import contextlib
import resource
import signal
from collections.abc import Iterator

import psutil

from app.host.spawning import Exit


@contextlib.contextmanager
def cpu_time(limit_s: float) -> Iterator[None]:
    """The process dies if the block takes this much CPU time. Unlike a deadline, a busy machine cannot cause that."""
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_PROF, limit_s)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def ran_out_of_cpu_time(exit: Exit) -> bool:
    return exit.code == -signal.SIGPROF


def keep_well_below(limit_bytes: int) -> None:
    """From now on, allocations fail once this process has taken a quarter of what is left below the limit."""
    with contextlib.suppress(psutil.Error, OSError, ValueError, AttributeError):
        memory = psutil.Process().memory_info()
        most = memory.data + max(limit_bytes - memory.rss, 0) // 4
        resource.setrlimit(resource.RLIMIT_DATA, (most, most))
