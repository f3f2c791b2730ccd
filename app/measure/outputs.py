"""Compares a model's output with the one that was expected."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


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
    if expected.shape != actual.shape:
        return Agreement(False, _UNMEASURABLE)
    if np.all(alike := (expected == actual) | ((expected != expected) & (actual != actual))):
        return Agreement(True, 0)
    if expected.dtype.kind not in "biufc":
        return Agreement(False, _UNMEASURABLE)
    wide = np.result_type(expected, np.float64)
    with np.errstate(invalid="ignore"):
        differences = np.abs(expected.astype(wide) - actual.astype(wide))
    differences = np.nan_to_num(np.where(alike, 0, differences), nan=_UNMEASURABLE)
    sizes = np.where(np.isfinite(expected), np.abs(expected.astype(wide)), 0)
    allowed = tolerance.absolute + tolerance.relative * sizes + tolerance.of_largest * sizes.max()
    return Agreement(
        expected.dtype.kind in "fc" and bool(np.all(differences <= allowed)), float(differences.max())
    )
