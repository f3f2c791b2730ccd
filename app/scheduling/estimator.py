"""How long each subgraph is expected to take."""

import math
from collections.abc import Sequence


def scaled_us(
    whole_us: float, macs: int, size_bytes: int, whole_macs: int, whole_bytes: int, copy_ratio: float
) -> float:
    """Band's guess at a part from the whole: in proportion to convolution work plus bytes in and out."""
    whole_work = whole_macs + copy_ratio * whole_bytes
    return max(whole_us * (macs + copy_ratio * size_bytes) / whole_work, 1) if whole_work else whole_us


class Estimator:
    """Subgraphs are known by their ids."""

    def __init__(self, profiled_us: Sequence[float], smoothing: float) -> None:
        self.profiled_us = profiled_us
        self.expected_us = list(profiled_us)
        self._smoothing = smoothing
        self._observed_at_us = [-math.inf] * len(profiled_us)

    def observe(self, subgraph: int, measured_us: float, now_us: float) -> None:
        self.expected_us[subgraph] += self._smoothing * (measured_us - self.expected_us[subgraph])
        self._observed_at_us[subgraph] = now_us

    def doubt(self, subgraph: int, since_us: float) -> bool:
        """Takes back an estimate that has risen and has not been checked since then. Returns whether it did.

        One stall can lift an estimate past an SLO. Every request would then be dropped, so nothing would
        ever run to bring it down again.
        """
        has_risen = self.expected_us[subgraph] > self.profiled_us[subgraph]
        if is_stale := has_risen and self._observed_at_us[subgraph] <= since_us:
            self.expected_us[subgraph] = self.profiled_us[subgraph]
        return is_stale
