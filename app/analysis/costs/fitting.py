"""Prices an operator from the measured ones that are most like it."""

import copy
import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import nnls

from app.analysis.costs.calibration import Calibration
from app.models.features import PECULIAR, Features
from benchd.costs import Basis

_ENOUGH_TO_FIT = 8
_NEIGHBOURS = 4


class Sample(NamedTuple):
    features: Features
    time_us: float
    """Without the overhead of a call, and scaled to the pool's usual pace."""
    source: int
    """The index of its calibration."""
    position: float
    """Where the operator is in that calibration, from 0 to 1."""


def _groups_of(each: Features) -> Iterator[tuple[Hashable, Basis]]:
    """The groups of samples that can price an operator, the most similar first. No group mixes data types."""
    if not each.can_be_priced:
        return
    yield each, Basis.MEASURED
    yield (each.type, each.dtype, each.kernel), Basis.FITTED
    yield (each.type, each.dtype), Basis.FITTED
    if each.kernel != PECULIAR:
        yield (each.dtype.partition("/")[0] if not each.macs else each.dtype, each.macs > 0), Basis.GENERIC


def _terms(each: Features) -> list[float]:
    return [each.macs, each.input_bytes, each.constant_bytes, each.output_bytes, 1]


def _place(each: Features) -> NDArray[np.float64]:
    return np.log([each.macs + 1, each.input_bytes + 64, each.output_bytes + 64, each.channels + 1])


class _Fit:
    """Non-negative least squares on relative error, corrected by its errors at the nearest samples."""

    def __init__(self, samples: Sequence[Sample]) -> None:
        terms = np.array([_terms(each.features) for each in samples], np.float64)
        times_us = np.array([each.time_us for each in samples])
        # Too few samples give only a scale, for a time in proportion to the work.
        self._weights = np.array([1.0, 0, 0, 0, 1] if terms[:, 0].all() else [0, 1.0, 0, 1, 1024])
        if len({each.features for each in samples}) >= _ENOUGH_TO_FIT:
            relative = terms / (times_us[:, None] + 1)
            norms = np.maximum(np.linalg.norm(relative, axis=0), 1e-12)
            self._weights = nnls(relative / norms, times_us / (times_us + 1))[0] / norms
        self._places = np.array([_place(each.features) for each in samples])
        self._misses = np.log(times_us / self._fitted(terms))

    def _fitted(self, terms: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.asarray(np.maximum(terms @ self._weights, 1e-3))

    def time_us(self, each: Features) -> float:
        distances = np.square(self._places - _place(each)).sum(axis=1)
        near = distances <= np.sort(distances)[:_NEIGHBOURS][-1]
        miss = np.average(self._misses[near], weights=1 / (distances[near] + 0.05))
        return float(self._fitted(np.array(_terms(each), np.float64)) * math.exp(miss))


class CostModel:
    def __init__(self, calibrations: Sequence[Calibration]) -> None:
        paces_us = [each.pace_us for found in calibrations for each in found.operators]
        self.pace_us = statistics.median(paces_us or [1])
        self.call_us = statistics.median([found.call_us for found in calibrations] or [0])
        self.samples = [
            Sample(
                each.features,
                max(each.time_us - found.call_us, each.time_us / 20, 1e-3) * self.pace_us / each.pace_us,
                source,
                at / len(found.operators),
            )
            for source, found in enumerate(calibrations)
            for at, each in enumerate(found.operators)
        ]
        self._groups: dict[Hashable, list[Sample]] = defaultdict(list)
        for sample in self.samples:
            for group, _ in _groups_of(sample.features):
                self._groups[group].append(sample)
        self._is_hidden: Callable[[Sample], bool] = lambda sample: False
        self._fits: dict[Hashable, _Fit | None] = {}

    def without(self, is_hidden: Callable[[Sample], bool]) -> Self:
        other = copy.copy(self)
        other._is_hidden, other._fits = is_hidden, {}
        return other

    def price(self, each: Features) -> tuple[float | None, Basis]:
        for group, basis in _groups_of(each):
            if group not in self._fits:
                samples = [sample for sample in self._groups.get(group, ()) if not self._is_hidden(sample)]
                self._fits[group] = _Fit(samples) if samples else None
            if fit := self._fits[group]:
                return fit.time_us(each), basis
        return None, Basis.UNKNOWN
