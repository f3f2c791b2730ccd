"""How long each subgraph is expected to take."""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

_PATIENCE = 8
"""A subgraph gets its first trial after this many requests of its model have ended without it."""
_MAX_PATIENCE = 200
"""Multiplied by the slowdown, so that trials of a worker that stays slow take about 1/200 of the time."""
_HEALTHY_SLOWDOWN = 2
_RAISED = 1.1
"""An estimate within this factor of the quickest run needs no trial."""


def scaled_us(
    whole_us: float, macs: int, size_bytes: int, whole_macs: int, whole_bytes: int, copy_ratio: float
) -> float:
    """Band's estimate of a part from the whole model: proportional to convolution work plus bytes in and out."""
    whole_work = whole_macs + copy_ratio * whole_bytes
    return max(whole_us * (macs + copy_ratio * size_bytes) / whole_work, 1) if whole_work else whole_us


@dataclass(slots=True)
class _TimeClass:
    quickest_us: float = math.inf


@dataclass(slots=True)
class _History:
    time_class: _TimeClass
    observed_at_us: float = -math.inf
    unused_for: int = 0
    """Requests of its model that have ended since it last ran."""
    patience: float = _PATIENCE
    on_trial: bool = False

    def slowdown(self, measured_us: float) -> float:
        return max(measured_us, 1) / max(self.time_class.quickest_us, 1)


class Estimator:
    """Subgraphs are known by their ids.

    Only a run changes a smoothed estimate, and schedulers avoid a subgraph whose estimate is high. So one slow
    run could keep it unused for ever. To prevent that, an unused subgraph gets a *trial*: plans assume its
    quickest time until it has run once more.
    """

    def __init__(
        self,
        profiled_us: Sequence[float],
        smoothing: float,
        quickest_us: Sequence[float] | None = None,
        time_classes: Sequence[Hashable] | None = None,
    ) -> None:
        """`quickest_us` are the shortest profiled runs. Subgraphs of one time class should be equally fast."""
        self.profiled_us = profiled_us
        self.smoothed_us = list(profiled_us)
        self.expected_us = list(profiled_us)
        """What plans assume: the smoothed estimate, except during a trial."""
        self._smoothing = smoothing
        classes: dict[Hashable, _TimeClass] = defaultdict(_TimeClass)
        self._histories = [_History(classes[key]) for key in time_classes or range(len(profiled_us))]
        for history, time_us in zip(self._histories, quickest_us or profiled_us, strict=True):
            history.time_class.quickest_us = min(time_us, history.time_class.quickest_us)

    def quickest_us(self, subgraph: int) -> float:
        """The shortest run so far, on this worker or an equal one."""
        return self._histories[subgraph].time_class.quickest_us

    def observe(self, subgraph: int, measured_us: float, now_us: float) -> None:
        """It runs for every step, often while the workers wait, so the usual case calls no function."""
        history, estimate_us = self._histories[subgraph], self.smoothed_us[subgraph]
        if measured_us < history.time_class.quickest_us:
            history.time_class.quickest_us = measured_us
        estimate_us += self._smoothing * (measured_us - estimate_us)
        if history.on_trial:
            # Smoothing would need dozens of trials to forget a long stall.
            estimate_us = min(estimate_us, measured_us)
            # This applies after a quick run too. Otherwise a worker that often stalls would keep getting work.
            history.patience = min(2 * history.patience, _MAX_PATIENCE * history.slowdown(measured_us))
        elif history.patience > _PATIENCE and history.slowdown(measured_us) < _HEALTHY_SLOWDOWN:
            history.patience = max(history.patience - 1, _PATIENCE)
        self.smoothed_us[subgraph] = self.expected_us[subgraph] = estimate_us
        history.observed_at_us, history.unused_for, history.on_trial = now_us, 0, False

    def count_unused(self, subgraph: int, requests: int) -> None:
        """Counts requests of its model that ended without it. After enough of them, its trial begins."""
        history = self._histories[subgraph]
        history.unused_for += requests
        quickest_us = self.quickest_us(subgraph)
        is_raised = self.expected_us[subgraph] > _RAISED * quickest_us
        # A smoothing factor of 0 asks for estimates that never change.
        if history.unused_for > history.patience and is_raised and self._smoothing:
            history.on_trial, self.expected_us[subgraph] = True, quickest_us

    def restarted(self, subgraph: int) -> None:
        """The worker is a new process, so the failed trials of the old one no longer count."""
        self._histories[subgraph].patience = _PATIENCE

    def reset_if_stale(self, subgraph: int, since_us: float) -> bool:
        """Resets an estimate that has risen and was last measured before `since_us`. Returns whether it did.

        One stall can lift an estimate past an SLO. Every request would then be dropped until the next trial.
        """
        has_risen = self.expected_us[subgraph] > self.profiled_us[subgraph]
        if is_stale := has_risen and self._histories[subgraph].observed_at_us <= since_us:
            self.smoothed_us[subgraph] = self.expected_us[subgraph] = self.profiled_us[subgraph]
        return is_stale
