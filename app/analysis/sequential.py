"""A verdict on paired measurements that may be asked for after every pair."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from benchd.compare import CONFIDENCE, Verdict

MIN_PAIRS = 8
_PRIOR = 2
"""The mixture's weight, in pairs. At 99% it makes the interval finite from MIN_PAIRS on, and tightest near 25."""
_MOST_NEEDED = 1_000_000


def to_pct(log_ratio: float) -> float:
    return 100 * math.expm1(min(log_ratio, 100))


@dataclass(frozen=True)
class Evidence:
    """Of the logarithms of the pairs' ratios."""

    pairs: int
    mean: float
    deviation: float
    confidence: float = CONFIDENCE

    @classmethod
    def of(cls, log_ratios: Sequence[float], confidence: float = CONFIDENCE) -> Self:
        return cls(len(log_ratios), float(np.mean(log_ratios)), float(np.std(log_ratios)), confidence)

    @property
    def interval_pct(self) -> tuple[float, float] | None:
        """Lai's confidence sequence for a mean of unknown variance, as in Wang and Ramdas, "Anytime-valid t-tests".

        With the chance `confidence` every one of a job's intervals holds the truth, so stopping at any is safe.
        """
        if self.pairs < MIN_PAIRS:
            return None
        weight = self.pairs + _PRIOR
        bound = ((1 - self.confidence) ** 2 * _PRIOR / weight) ** (1 / self.pairs)
        if bound * weight <= _PRIOR:  # A higher confidence needs a few more pairs.
            return None
        radius = self.deviation * math.sqrt(weight * (1 - bound) / (bound * weight - _PRIOR))
        return to_pct(self.mean - radius), to_pct(self.mean + radius)

    def verdict(self, threshold_pct: float) -> Verdict:
        if not self.interval_pct:
            return Verdict.INCONCLUSIVE
        (low, high), change = self.interval_pct, to_pct(self.mean)
        if low > 0 and change >= threshold_pct:
            return Verdict.REGRESSED
        if high < 0 and change <= -threshold_pct:
            return Verdict.IMPROVED
        return Verdict.UNCHANGED if high < threshold_pct else Verdict.INCONCLUSIVE

    def is_clear(self, threshold_pct: float) -> bool:
        """`unchanged` waits until an improvement is ruled out too."""
        if not self.deviation:  # Medians that tie on the clock's step have not shown their noise yet.
            return False
        verdict = self.verdict(threshold_pct)
        if verdict == Verdict.UNCHANGED and self.interval_pct:
            return self.interval_pct[0] > -threshold_pct
        return verdict != Verdict.INCONCLUSIVE

    def pairs_needed(self, threshold_pct: float) -> int | None:
        """If the mean and the deviation stay as they are."""
        pairs = self.pairs
        while replace(self, pairs=pairs).verdict(threshold_pct) == Verdict.INCONCLUSIVE:
            if (pairs := math.ceil(pairs * 1.1)) > _MOST_NEEDED:
                return None
        return pairs
