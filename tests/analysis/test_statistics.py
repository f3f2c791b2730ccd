import numpy as np
import pytest

from app.analysis.statistics import summarise


def test_percentiles_interpolate_and_the_deviation_is_the_populations():
    expected = {
        "p50_ms": 4.5,
        "p95_ms": 8.3,
        "p99_ms": 8.86,
        "mean_ms": 5,
        "min_ms": 2,
        "max_ms": 9,
        "stddev_ms": 2,
    }
    assert summarise(np.array([9.0, 4, 2, 4, 4, 5, 5, 7])) == pytest.approx(expected)


def test_one_sample_is_every_percentile():
    summary = summarise(np.array([3.0]))
    assert (summary.pop("stddev_ms"), set(summary.values())) == (0, {3})
