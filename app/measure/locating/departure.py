"""Decides whether a tensor is further from the reference's than rounding explains."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.measure.quality.figures import Differences, is_broken

FLOAT_DB, QUANTISED_DB = 40, 12
"""One operator's least SNR. Sound ones reach about 60 dB in 16-bit floats, and 20 to 45 dB in 8 bits."""
_MARGIN_DB = 5
"""Rounded weights add an error of their own to that of rounded inputs."""
_MASKED = -1e4
"""Any number from here down masks a place. Which one it is depends on the type."""


class Limits(NamedTuple):
    """A tensor departs if it misses both."""

    least_snr_db: float
    largest_error: float = 0


class Verdict(NamedTuple):
    departs: bool
    snr_db: float | None
    """None if the two are identical, or if only one is finite."""
    is_broken: bool


def judged(samples: Iterable[tuple[NDArray[Any], NDArray[Any]]], limits: Limits) -> Verdict:
    """Each sample has the checked model's real values, and the reference's in the same shape."""
    differences, broken = Differences(), False
    for actual, expected in samples:
        counts = ~((actual <= _MASKED) & (expected <= _MASKED))
        differences.add(actual[counts], expected[counts])
        broken |= is_broken(actual[counts], expected[counts])
    if differences.identical or not differences.is_measurable:
        return Verdict(not differences.identical, None, broken)
    snr_db = differences.figures().get("snr_db") or 0.0  # There is no ratio to a reference of zeros.
    departs = snr_db < limits.least_snr_db and differences.max_abs_error > limits.largest_error
    return Verdict(departs, snr_db, broken)


def with_noise(values: NDArray[Any]) -> NDArray[Any]:
    """Floats get errors as large as those of rounding to 8 bits."""
    if values.dtype.kind != "f" or not values.size:
        return values
    noise = np.random.default_rng(0).uniform(-0.5, 0.5, values.shape) * np.ptp(values) / 255
    return np.asarray(values + noise, values.dtype)


def is_as_noisy(own: Verdict, noisy: Verdict) -> bool:
    """Whether an operator's error is about what the reference's operator has on inputs `with_noise`."""
    return (
        own.snr_db is not None and noisy.snr_db is not None and own.snr_db > max(noisy.snr_db - _MARGIN_DB, 0)
    )
