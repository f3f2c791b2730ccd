"""The machine's current speed (its pace), measured as the time of two small networks."""

import math
import time
from collections.abc import Callable, Sequence

import numpy as np

from app.measure.timing import Extent, time_runs

_SETTLING, _COUNTED = 10, 3
"""After a large model, the float network is up to 50% slower until ten runs have refilled the caches."""
_REST = 4
"""A reading is reused for this many times its own duration, so readings take at most a fifth of a calibration."""


class Pace:
    def __init__(
        self, references: Sequence[Callable[[], object]], clock: Callable[[], int] = time.perf_counter_ns
    ) -> None:
        self._references, self._clock = references, clock
        self._reading_us, self._stale_ns = 1.0, -math.inf

    def now_us(self) -> float:
        """Always 1 without references."""
        if self._references and (began := self._clock()) >= self._stale_ns:
            extent = Extent.exactly(_SETTLING + _COUNTED)
            runs_ms = (time_runs(each, extent, clock=self._clock)[_SETTLING:] for each in self._references)
            self._reading_us = 1000 * sum(float(np.median(each)) for each in runs_ms)
            self._stale_ns = (ended := self._clock()) + _REST * (ended - began)
        return self._reading_us
