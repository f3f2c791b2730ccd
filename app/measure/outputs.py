"""Judges the differences between a model's output and the expected one against a tolerance."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.measure.quality.figures import Differences


class Tolerance(NamedTuple):
    """For floating-point values. The three parts add up. Other types must be equal."""

    absolute: float = 0
    relative: float = 0
    """A share of each expected value."""
    of_largest: float = 0
    """A share of the largest finite expected value."""


class Agreement(NamedTuple):
    agrees: bool
    max_difference: float
    """Where no difference can be measured, as with a NaN on one side only, the largest that JSON can hold."""


_UNMEASURABLE = float(np.finfo(float).max)


def compare(expected: NDArray[Any], actual: NDArray[Any], tolerance: Tolerance) -> Agreement:
    if np.array_equal(expected, actual):
        return Agreement(True, 0)
    if expected.shape != actual.shape or expected.dtype.kind not in "biufc":
        return Agreement(False, _UNMEASURABLE)
    wide, differences = np.result_type(expected, np.float64), Differences()
    right, own = (np.ravel(each).astype(wide) for each in (expected, actual))
    differences.add(own.view(np.float64), right.view(np.float64))  # A complex value becomes two.
    if not differences.is_measurable:
        return Agreement(False, _UNMEASURABLE)
    largest = np.abs(right).max(initial=0, where=np.isfinite(right))
    allowed = tolerance.absolute + tolerance.of_largest * largest
    is_close = np.allclose(own, right, tolerance.relative, allowed, equal_nan=True)
    return Agreement(expected.dtype.kind in "fc" and is_close, min(differences.max_abs_error, _UNMEASURABLE))
