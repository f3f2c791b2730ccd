"""The figures of one output, summed sample by sample so that no sample needs to be kept."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchd.quality import OutputFigures


def is_broken(actual: NDArray[Any], expected: NDArray[Any]) -> bool:
    """Whether a value is NaN or infinite where the reference's is not."""
    if actual.dtype.kind != "f":
        return False
    return bool(np.any((np.isnan(actual) & ~np.isnan(expected)) | (np.isinf(actual) & np.isfinite(expected))))


def is_broken_anywhere(actual: NDArray[Any], rivals: Sequence[NDArray[Any]]) -> bool:
    """For an output whose places match none of the reference's. A mask there excuses infinity, but not NaN."""
    numbers = [each for each in rivals if each.dtype.kind == "f"]
    has_nan = any(np.isnan(each).any() for each in numbers)
    has_infinity = any(np.isinf(each).any() for each in numbers)
    return is_broken(actual, np.array(np.nan if has_nan else np.inf if has_infinity else 0))


@dataclass
class Differences:
    """Places where both hold the same NaN or infinity, as masks do, count as equal and add to no sum."""

    identical: bool = True
    is_measurable: bool = True
    has_nan: bool = False
    has_numbers: bool = False
    product: float = 0
    actual_energy: float = 0
    expected_energy: float = 0
    error_energy: float = 0
    max_abs_error: float = 0

    def add(self, actual: NDArray[Any], expected: NDArray[Any]) -> None:
        """Both are flat, and hold float64 or text."""
        if actual.dtype.kind != "f":
            self.add_unmeasurable(identical=actual.tolist() == expected.tolist())
            return
        finite = np.isfinite(actual) & np.isfinite(expected)
        if not np.array_equal(actual[~finite], expected[~finite], equal_nan=True):
            self.add_unmeasurable()
            return
        self.has_nan |= bool(np.isnan(actual[~finite]).any())
        self.has_numbers |= bool(finite.any())
        actual, expected = actual[finite], expected[finite]
        with np.errstate(over="ignore", invalid="ignore"):
            error = expected - actual
            self.product += float(np.sum(actual * expected))
            self.actual_energy += float(np.sum(actual * actual))
            self.expected_energy += float(np.sum(expected * expected))
            self.error_energy += float(np.sum(error * error))
        self.max_abs_error = max(self.max_abs_error, float(np.abs(error).max(initial=0)))
        self.identical &= not self.max_abs_error

    def add_unmeasurable(self, *, identical: bool = False) -> None:
        self.identical &= identical
        self.is_measurable = False

    @property
    def is_only_nan(self) -> bool:
        """Two models that give no number at all show nothing about each other."""
        return self.identical and self.has_nan and not self.has_numbers

    def figures(self) -> dict[str, Any]:
        if self.is_only_nan:
            return {}
        if self.identical:
            return {"identical": True, "cosine": 1.0, "max_abs_error": 0.0}
        if not (
            self.is_measurable
            and math.isfinite(self.actual_energy + self.expected_energy + self.error_energy)
        ):
            return {"identical": False}
        lengths = math.sqrt(self.actual_energy) * math.sqrt(self.expected_energy)
        has_ratio = self.expected_energy and self.error_energy
        return {
            "identical": False,
            "cosine": min(max(self.product / lengths, -1), 1) if lengths else 0.0,
            "snr_db": 10 * (math.log10(self.expected_energy) - math.log10(self.error_energy))
            if has_ratio
            else None,
            "max_abs_error": self.max_abs_error,
        }


def best_class(scores: NDArray[Any]) -> int | None:
    """None if a score is NaN. A lone number is the class itself, as after an ArgMax."""
    if np.isnan(scores).any():
        return None
    return int(np.nan_to_num(scores.item())) if scores.size == 1 else int(scores.argmax())


def worst(outputs: Sequence[OutputFigures]) -> dict[str, Any]:
    """Over the outputs that were compared. If one differs but has no figure, neither has the whole."""
    compared = [each for each in outputs if each.identical is not None]
    differing = [each for each in compared if not each.identical]
    figures: dict[str, Any] = {
        "finite": all(each.finite for each in outputs),
        "empty": any(each.empty for each in outputs),
        "broken": any(each.broken for each in outputs),
        "identical": not differing if compared else None,
    }
    for name, pick in (("cosine", min), ("snr_db", min), ("max_abs_error", max)):
        values = [getattr(each, name) for each in differing or compared]
        figures[name] = None if None in values else pick(values, default=None)
    for name in ("top1_agreement", "accuracy", "reference_accuracy", "relative_accuracy"):
        values = [value for each in outputs if (value := getattr(each, name)) is not None]
        figures[name] = min(values, default=None)
    return figures
