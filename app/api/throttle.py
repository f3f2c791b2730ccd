"""Limits how fast one caller may write."""

import math
import time
from collections.abc import Callable

from cachetools import LRUCache

from app.errors import BusyError

_MINUTE_S = 60
_MAX_CALLERS = 10_000


class Throttle:
    """Each caller has a minute's allowance, which refills evenly."""

    def __init__(self, per_minute: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._per_minute, self._clock = per_minute, clock
        self._refilled_at = LRUCache[str, float](_MAX_CALLERS)

    def admit(self, caller: str) -> None:
        now = self._clock()
        refilled_at = max(self._refilled_at.get(caller, now), now) + _MINUTE_S / self._per_minute
        if (wait_s := refilled_at - now - _MINUTE_S) > 1e-6:
            raise BusyError(
                "too_many_requests",
                f"this caller is past {self._per_minute:,} uploads and submissions a minute; slow down, or raise"
                " BENCHD_MAX_WRITES_PER_MINUTE",
                math.ceil(wait_s),
            )
        self._refilled_at[caller] = refilled_at
