"""The cost table, by the rules of onert's ExecTime."""

import bisect
from collections.abc import Mapping
from typing import NamedTuple

from benchd.costs import UNKNOWN, UNSUPPORTED

Points = dict[int, int]
"""Microseconds by size."""


class SeriesKey(NamedTuple):
    backend: str
    operation: str
    quant: bool


Table = Mapping[SeriesKey, Points]


def lookup(points: Points, size: int) -> int:
    if not points:
        return UNKNOWN
    if size in points or len(points) == 1:
        return points.get(size, next(iter(points.values())))
    sizes = sorted(points)
    upper = min(max(bisect.bisect(sizes, size), 1), len(sizes) - 1)
    x0, x1 = sizes[upper - 1], sizes[upper]
    rise = (size - x0) * (points[x1] - points[x0])
    # C++ truncates toward zero, where `//` would floor.
    time_us = points[x0] + abs(rise) // (x1 - x0) * (-1 if rise < 0 else 1)
    return points[x0] if time_us < 0 and size > x1 else max(time_us, 1)


def update(points: Points, size: int, time_us: int) -> None:
    """The mark stands alone in its series, and no update removes it."""
    if time_us == UNSUPPORTED or (len(points) == 1 and UNSUPPORTED in points.values()):
        points.clear()
        points[size] = UNSUPPORTED
    else:
        points[size] = (points.get(size, time_us) + time_us) // 2
