"""The distribution of a subgraph's times in a real run. Simulations draw their times from it."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_SLICES = 50
_ENOUGH_RUNS = 5


class TimingDistribution(NamedTuple):
    """Stored in the column `conduct`, so fields may only be added.

    Each list holds equally likely times, the shortest first. `alone_us` or `crowded_us` is empty if there were
    too few such runs.
    """

    alone_us: list[float]
    crowded_us: list[float]
    """While another worker was busy."""
    copy_us: float = 0
    dispatch_us: list[float] = [0]
    """The time to plan, to wake the worker, and then to wake the planner."""


def _slices(times_us: NDArray[np.float64]) -> list[float]:
    """Sorts the times into equal slices and takes the mean of each, which keeps the spread and the mean."""
    if len(times_us) < _ENOUGH_RUNS:
        return []
    return [
        round(float(each), 2) for each in np.sort(times_us).repeat(_SLICES).reshape(_SLICES, -1).mean(axis=1)
    ]


def overlaps_us(steps: NDArray[Any]) -> NDArray[np.float64]:
    """For each step, the time that other workers were busy during it."""
    times_us = np.concatenate([steps["began_us"], steps["ended_us"]])
    order = np.argsort(times_us, kind="stable")
    busy = np.cumsum(np.repeat([1, -1], len(steps))[order])
    shared_us = np.zeros(len(times_us))
    shared_us[order[1:]] = np.cumsum(np.diff(times_us[order]) * (busy[:-1] > 1))
    return shared_us[len(steps) :] - shared_us[: len(steps)]


def distribution_of(
    steps: NDArray[Any], overlap_us: NDArray[np.float64], dispatch_us: NDArray[np.float64]
) -> TimingDistribution | None:
    """Returns None if there were too few runs."""
    spans_us = steps["ended_us"] - steps["began_us"]
    is_crowded = overlap_us > spans_us / 2
    alone, crowded = (_slices(steps["inference_us"][which]) for which in (~is_crowded, is_crowded))
    if not (alone or crowded):
        return None
    copy_us = float(np.mean(spans_us - steps["inference_us"]))
    return TimingDistribution(alone, crowded, copy_us, _slices(dispatch_us) or [0])
