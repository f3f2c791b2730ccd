"""Chooses the samples of a check that the search runs again."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.measure.quality.samples import Sample

_MOST = 4


class Suspects:
    """The first few samples. The first one that breaks the model leads them, however late it comes."""

    def __init__(self) -> None:
        self.samples: list[Sample] = []
        self._has_broken = False

    def add(self, sample: Sample, actual: Sequence[NDArray[Any]], expected: Sequence[NDArray[Any]]) -> None:
        if not self._has_broken and _count_not_finite(actual) > _count_not_finite(expected):
            self.samples, self._has_broken = [sample, *self.samples][:_MOST], True
        elif sample.counts and len(self.samples) < _MOST:
            self.samples.append(sample)


def _count_not_finite(outputs: Sequence[NDArray[Any]]) -> int:
    return sum(int(np.count_nonzero(~np.isfinite(each))) for each in outputs if each.dtype.kind == "f")
