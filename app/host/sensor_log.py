"""Temperature and CPU frequency over a span of time."""

import statistics
import threading
import time
from collections.abc import Callable, Set
from pathlib import Path
from typing import Generic, Self, TypeVar

from app.host.cpus import frequency_mhz
from app.host.reading import SYS
from app.host.sensors import hottest_c

Value = TypeVar("Value")


class _Poller(threading.Thread, Generic[Value]):
    """Nobody waits for it, so a driver that never answers costs only its own readings."""

    def __init__(self, read: Callable[[], Value], period_s: float, over: threading.Event) -> None:
        super().__init__(daemon=True)
        self._read, self._period_s, self._over = read, period_s, over
        self._readings: list[tuple[float, Value]] = []

    def run(self) -> None:
        while not self._over.is_set():
            value = self._read()
            self._readings.append((time.perf_counter(), value))
            self._over.wait(self._period_s)

    def between(self, start_s: float, end_s: float) -> list[Value]:
        return [value for at_s, value in self._readings if start_s <= at_s <= end_s]


class SensorLog:
    """Reads during a `with` block. Times are those of `time.perf_counter`, which all processes share."""

    def __init__(self, cpus: Set[int], period_s: float, root: Path = SYS) -> None:
        def frequencies_mhz() -> dict[int, float]:
            return {cpu: mhz for cpu in cpus if (mhz := frequency_mhz(cpu, root / "devices/system/cpu"))}

        self._over = threading.Event()
        self._heat = _Poller(lambda: hottest_c(root), period_s, self._over)
        self._speed = _Poller(frequencies_mhz, period_s, self._over)

    def __enter__(self) -> Self:
        self._heat.start()
        self._speed.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._over.set()

    def temperature_c(self, start_s: float, end_s: float) -> float | None:
        return _mean([each for each in self._heat.between(start_s, end_s) if each is not None])

    def frequency_mhz(self, start_s: float, end_s: float, cpus: Set[int]) -> float | None:
        """At each reading the fastest of these CPUs counts, since an idle one slows down."""
        readings = self._speed.between(start_s, end_s)
        return _mean([max(map(each.__getitem__, own)) for each in readings if (own := each.keys() & cpus)])


def _mean(values: list[float]) -> float | None:
    return round(statistics.fmean(values), 1) if values else None
