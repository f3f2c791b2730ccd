"""Where a series steps to another level."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

MIN_STRETCH = 3
_PENALTY = 3
"""Times the variance and the logarithm of the length."""
_LEAST_NOISE, _LEAST_STEP = 0.001, 0.01
_OUTLIER = 3


def change_points(values: Sequence[float]) -> list[int]:
    """The position of the first value of each new level, found in the logarithms."""
    if len(values) < 2 * MIN_STRETCH:
        return []
    logs = np.log(np.maximum(values, 1e-9))
    # From neighbours' differences, which a step hardly touches. The largest tenth may be steps and spikes.
    gaps = np.sort(np.abs(np.diff(logs)))
    noise = max(float(gaps[: math.floor(0.9 * len(gaps))].mean()) / 0.93, _LEAST_NOISE)
    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(logs, MIN_STRETCH - 1, "reflect"), 2 * MIN_STRETCH - 1
    )
    usual = np.median(windows, axis=1)
    calm = np.where(np.abs(logs - usual) > _OUTLIER * noise, usual, logs)
    bounds = _best_bounds((calm - calm.mean()) / noise, _PENALTY * math.log(len(logs)))
    stretches = itertools.pairwise(logs[start:stop] for start, stop in itertools.pairwise(bounds))
    return [at for at, sides in zip(bounds[1:], stretches, strict=False) if _is_a_step(*sides)]


def _best_bounds(values: NDArray[np.float64], penalty: float) -> list[int]:
    """Cuts the values into the stretches with the least squared error, counting `penalty` for each stretch.

    This is optimal partitioning (Jackson and others, 2005). The bounds run from 0 to the length.
    """
    positions, sums = np.arange(len(values) + 1), np.concatenate([[0], np.cumsum(values)])
    # For each prefix of the values: its least cost, and where its last stretch then starts.
    cost, last_start = np.full(len(sums), np.inf), np.zeros_like(positions)
    cost[0] = 0
    for stop in range(MIN_STRETCH, len(sums)):
        starts = slice(stop - MIN_STRETCH + 1)
        # A stretch's error is its sum of squares less this. The squares add up to the same however it is cut.
        explained = (sums[stop] - sums[starts]) ** 2 / (stop - positions[starts])
        costs = cost[starts] - explained
        last_start[stop] = costs.argmin()
        cost[stop] = costs[last_start[stop]] + penalty
    bounds = [len(values)]
    while bounds[-1]:
        bounds.append(int(last_start[bounds[-1]]))
    return bounds[::-1]


def _is_a_step(before: NDArray[np.float64], after: NDArray[np.float64]) -> bool:
    """Two spikes close together can carry a short stretch, so enough of its values must lie on its own side."""
    low, high = sorted((before, after), key=np.median)
    middle = (np.median(low) + np.median(high)) / 2
    is_held = min((low < middle).sum(), (high > middle).sum()) >= MIN_STRETCH
    return bool(is_held and np.median(high) - np.median(low) >= _LEAST_STEP)
