"""The summary of a series of timings."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from benchd.scenario_result import Distribution, ModelResult


def summarise(times_ms: NDArray[np.float64]) -> dict[str, float]:
    """The fields of `Statistics`."""
    p50, p95, p99 = np.percentile(times_ms, [50, 95, 99], method="linear").tolist()
    return {
        "p50_ms": p50,
        "p95_ms": p95,
        "p99_ms": p99,
        "mean_ms": float(times_ms.mean()),
        "min_ms": float(times_ms.min()),
        "max_ms": float(times_ms.max()),
        "stddev_ms": float(times_ms.std(ddof=0)),
    }


def distribution(times_ms: NDArray[np.float64]) -> Distribution:
    return Distribution.model_validate(summarise(times_ms) if len(times_ms) else {})


def mean_latency_ms(models: Sequence[ModelResult]) -> float | None:
    """Over all their completed requests."""
    completed = sum(model.completed for model in models)
    total_ms = sum((model.latency.mean_ms or 0) * model.completed for model in models)
    return total_ms / completed if completed else None


def median_interval(values: NDArray[np.float64]) -> tuple[float, float] | None:
    """The 95% interval, by the sign test, which works for any distribution. None for fewer than six values."""
    count = len(values)
    tails = itertools.accumulate(math.comb(count, below) / 2**count for below in range(count))
    if not (rank := sum(tail <= 0.025 for tail in tails)):
        return None
    ordered = np.sort(values)
    return float(ordered[rank - 1]), float(ordered[-rank])
