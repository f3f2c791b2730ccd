"""Precise waits for other processes, and the CPU time that those use meanwhile."""

import os
import select
import time
from collections.abc import Iterable

import psutil

from app.host.reading import or_none


def wait_readable(descriptors: Iterable[int], timeout_us: float) -> list[int]:
    # Not epoll or poll, which round a timeout up to whole milliseconds.
    return select.select(descriptors, (), (), timeout_us / 1e6 if timeout_us > 0 else 0)[0]


def spin_until_readable(descriptor: int, timeout_s: float) -> None:
    """Waits without letting the CPU sleep."""
    until = time.monotonic() + timeout_s
    while not select.select([descriptor], (), (), 0)[0] and time.monotonic() < until:
        os.sched_yield()


def cpu_time_s(pid: int) -> float:
    """User plus system time, or 0 if it cannot be read."""
    return or_none(lambda: sum(psutil.Process(pid).cpu_times()[:2])) or 0
