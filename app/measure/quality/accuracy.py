"""Counts how often a model's best class is the label, and says when that is no better than a guess."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from benchd import Notice

_DEVIATIONS = 3
_SURELY_LEARNT = 0.6
"""On very few samples, a guess can reach any accuracy. One above this raises no doubt."""


@dataclass
class Hits:
    offsets: Counter[int] = field(default_factory=Counter)
    """How often the best class was this far above the label."""

    def add(self, best_class: int | None, label: int | None) -> None:
        if best_class is not None and label is not None:
            self.offsets[best_class - label] += 1

    @property
    def right(self) -> int:
        return self.offsets[0]


def about_guessing(hits: Hits, whose: str, samples: int, classes: int) -> Iterator[Notice]:
    """Wrong labels or wrongly scaled inputs make two models equally bad, so their ratio looks good."""
    by_chance = samples / classes
    most = by_chance + _DEVIATIONS * math.sqrt(by_chance * (1 - 1 / classes))
    if hits.right > min(most, _SURELY_LEARNT * samples):
        return
    fix = "check the order of the classes, and how the inputs are scaled"
    offset = max((1, -1), key=lambda each: hits.offsets[each])
    if classes > 2 and hits.offsets[offset] > max(most, samples / 3):
        change = "added to each label, as for a background class" if offset > 0 else "taken from each label"
        fix = f"with 1 {change}, it would be {hits.offsets[offset] / samples:.1%}"
    doubt = f"accuracy of {hits.right / samples:.1%} is no better than a guess among {classes:,} classes"
    yield Notice(code="accuracy_by_chance", message=f"{whose} {doubt}; {fix}")
