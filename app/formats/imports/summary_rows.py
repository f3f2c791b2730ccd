"""Rows such as Total and Average, which people add to a sheet, and which are not measurements."""

import re
from collections.abc import Sequence
from functools import cached_property, lru_cache

import numpy as np

_NAMES = {
    "sum": "(?:sub ?)?totals?|sum",
    "mean": "average|avg|mean",
    "median": "median",
    "min": "min|minimum",
    "max": "max|maximum",
    "count": "count",
    "deviation": r"(?:std?|standard) ?(?:dev|deviation)?",
    "percentile": r"p(?:50|75|90|95|99|99 9)|\d\d(?:th)? percentile",
}
_NAME = re.compile(
    "(?:grand |overall )?(?:{})(?: time| latency)?(?: ms)?".format(
        "|".join(f"(?P<{statistic}>{names})" for statistic, names in _NAMES.items())
    )
)
_WITHIN_TEXT = re.compile(
    r"\b(?:(?P<sum>total|sum)|(?P<mean>average|avg|mean)|(?P<median>median))\b", re.IGNORECASE
)
_ROUNDING = 0.005
"""A sheet computes from more digits than it shows."""


@lru_cache(maxsize=4096)  # A label stands on many rows.
def statistic_named(cell: str) -> str | None:
    found = _NAME.fullmatch(" ".join(re.findall(r"[^\W_]+", cell.lower())))
    return found.lastgroup if found else None


@lru_cache(maxsize=4096)
def statistic_mentioned(cell: str, *, at_start: bool) -> str | None:
    """As in `conv Total`, which a spreadsheet puts under a group of rows, or in `Mean of 3 runs`."""
    found = _WITHIN_TEXT.match(cell) if at_start else _WITHIN_TEXT.search(cell)
    return found.lastgroup if found else None


class Summarised:
    """Measurements that a summary row may be about."""

    def __init__(self, times: Sequence[float]) -> None:
        self._times = times

    @cached_property
    def _statistics(self) -> dict[str, list[float]]:
        times = np.array(self._times)
        return {
            "sum": [times.sum()],
            "mean": [times.mean()],
            "median": [np.median(times)],
            "min": [times.min()],
            "max": [times.max()],
            "count": [len(times)],
            "deviation": [times.std(), times.std(ddof=min(1, len(times) - 1))],
        }

    def has(self, statistic: str, value: float, written: str) -> bool:
        """Whether the value is that statistic, to the digits that were written."""
        if not self._times:
            return False
        if statistic == "percentile":  # Each program interpolates in its own way.
            return self._statistics["min"][0] <= value <= self._statistics["max"][0]
        last_digit = 10.0 ** -len(decimals[1]) if (decimals := re.search(r"[.,](\d+)$", written)) else 1
        return any(
            abs(value - each) <= last_digit / 2 + _ROUNDING * each for each in self._statistics[statistic]
        )
