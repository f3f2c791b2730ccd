"""The summary of a series of timings."""

import itertools
import math
from collections.abc import Sequence
from typing import TypedDict

import numpy as np
from numpy.typing import NDArray

from benchd.scenario_result import Distribution, ModelResult


class Summary(TypedDict):
    p50_ms: float
    p95_ms: float
    p99_ms: float
    mean_ms: float
    min_ms: float
    max_ms: float
    stddev_ms: float


def summarise(times_ms: NDArray[np.float64]) -> Summary:
    p50, p95, p99 = np.percentile(times_ms, [50, 95, 99], method="linear").tolist()
    return Summary(
        p50_ms=p50,
        p95_ms=p95,
        p99_ms=p99,
        mean_ms=float(times_ms.mean()),
        min_ms=float(times_ms.min()),
        max_ms=float(times_ms.max()),
        stddev_ms=float(times_ms.std(ddof=0)),
    )


def distribution(times_ms: NDArray[np.float64]) -> Distribution:
    return Distribution.model_validate(summarise(times_ms) if len(times_ms) else {})


def mean_latency_ms(models: Sequence[ModelResult]) -> float | None:
    """Over all their completed requests."""
    completed = sum(model.completed for model in models)
    return (
        sum((model.latency.mean_ms or 0) * model.completed for model in models) / completed
        if completed
        else None
    )


def median_interval(values: NDArray[np.float64]) -> tuple[float, float] | None:
    """At 95%, by the sign test, which assumes nothing of their spread. None for fewer than six."""
    count = len(values)
    tails = itertools.accumulate(math.comb(count, below) / 2**count for below in range(count))
    if not (rank := sum(tail <= 0.025 for tail in tails)):
        return None
    ordered = np.sort(values)
    return float(ordered[rank - 1]), float(ordered[-rank])
