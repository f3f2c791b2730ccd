"""Tests one operator against the reference's, on the values that the checked model gave it.

It is not blamed for an error that it only inherits, since that grows with depth in a sound model too.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.errors import RunError
from app.measure.locating import departure
from app.measure.locating.alignment import Alignment, Pair, Traces
from app.measure.locating.departure import FLOAT_DB, QUANTISED_DB, Limits, Verdict, judged
from app.measure.locating.finding import SAME_MODEL, named, unlocated
from app.measure.locating.opened import Trace
from app.measure.quality.layouts import squeezed
from app.models.graph import Role
from benchd.quality import Divergence

_EXACT_DB = 60
"""An operator whose result is this close to the reference's is not tested alone."""
_CLEARLY_BETTER_DB = 10
_ROUNDING_STEPS = 2.5
"""Two sound kernels for one operator on whole numbers differ by up to two steps."""
_UNIT_STEP = 1 / 128
"""What 8 bits resolve between -1 and 1."""
_UNTESTED = Verdict(departs=False, snr_db=None, is_broken=False)


class Trial:
    def __init__(self, models: Alignment, pair: Pair, traces: Sequence[Traces]) -> None:
        self._models, self.pair, self._traces = models, pair, traces
        self.nodes = models.nodes(pair.step)
        self._is_against_floats = traces[0].theirs[pair.theirs].dtype.kind == "f"
        self._in_all = self._judged([each.theirs[pair.theirs] for each in traces])

    @cached_property
    def own(self) -> Verdict:
        """The error that the operator adds."""
        in_all = self._in_all
        # An inherited error, however small, can be what makes an operator divide by zero.
        if in_all and in_all.is_broken:
            return in_all
        if in_all and not in_all.departs and (in_all.snr_db is None or in_all.snr_db > _EXACT_DB):
            return _UNTESTED
        return self._alone

    @property
    def departs(self) -> bool:
        return self.own.departs and (not self._in_all or self._in_all.departs) and not self._is_rounding()

    @property
    def undoes(self) -> bool:
        """Whether its result is right, although the inputs that were read for it should make it wrong."""
        if not (in_all := self._in_all) or in_all.departs or not self._alone.departs:
            return False
        own_db = self._alone.snr_db
        return in_all.snr_db is None or own_db is None or in_all.snr_db > own_db + _CLEARLY_BETTER_DB

    def divergence(self) -> Divergence:
        node, *others = self.nodes
        if others:
            raise unlocated(
                f"the model departs in one of {named(self.nodes)}, which the reference has in another form;"
                f" {SAME_MODEL}"
            )
        snr_db = (self._in_all or self.own).snr_db
        return Divergence(index=node.index, type=node.type, name=node.name, snr_db=snr_db)

    def only_clips(self) -> bool:
        """Whether it would agree with a reference that had to keep within the same quantised range."""
        scale = self._models.ours.graph.scales.get(self.pair.ours)
        if not (scale and 0 < scale.step < math.inf and self._is_against_floats) or self.own.is_broken:
            return False
        verdict = self._judged([np.clip(each, *scale.ends) for each in self._expected])
        return bool(verdict and not verdict.departs)

    @cached_property
    def _alone(self) -> Verdict:
        try:
            own = self._judged(self._expected)
        except RunError as error:
            if self._in_all and not self._in_all.departs:
                return _UNTESTED
            raise unlocated(
                f"the values differ at {named(self.nodes)}, but the reference's part cannot run alone: {error}"
            ) from None
        if not own:
            raise unlocated(
                f"the result of {named(self.nodes)} has another shape or type in the reference; {SAME_MODEL}"
            )
        return own

    def _is_rounding(self) -> bool:
        """A layer whose large terms cancel has a small result, which even sound 8-bit arithmetic gets wrong."""
        is_layer = any(step.weights for step in self._models.steps(self.pair.step))
        if self.own.snr_db is None or not (
            is_layer and self._models.is_quantised and self._is_against_floats
        ):
            return False
        noisy = self._run_theirs(
            [
                {tensor: departure.with_noise(each) for tensor, each in inputs.items()}
                for inputs in self._inputs
            ]
        )
        samples = [
            (one.astype(float), other.astype(float)) for one, other in zip(noisy, self._expected, strict=True)
        ]
        return departure.is_as_noisy(self.own, judged(samples, self._limits()))

    @cached_property
    def _expected(self) -> list[NDArray[Any]]:
        return self._run_theirs(self._inputs)

    @cached_property
    def _inputs(self) -> list[Trace]:
        read = self._models.their_part(self.pair)[1]
        return [{tensor: self._in_place_of(tensor, each) for tensor in read} for each in self._traces]

    def _run_theirs(self, inputs: Sequence[Trace]) -> list[NDArray[Any]]:
        if nodes := self._models.their_part(self.pair)[0]:
            return self._models.theirs.alone(nodes, inputs, self.pair.theirs)
        return [each.theirs[self.pair.theirs] for each in self._traces]

    def _in_place_of(self, tensor: int, traces: Traces) -> NDArray[Any]:
        """The checked model's values for a tensor of the reference, as the reference stores them."""
        models, like = self._models, traces.theirs[tensor]
        if (ours := models.our_tensors.get(tensor)) is None:
            return like
        stored = traces.ours[ours]
        real = models.ours.real(ours, stored)
        if real is not None and models.theirs.real(tensor, like) is not None and not models.is_same:
            stored = models.theirs.stored(tensor, real, like)
        return stored.reshape(like.shape) if _fits(stored, like) else stored

    def _limits(self) -> Limits:
        models, pair = self._models, self.pair
        if not models.is_quantised:
            return Limits(FLOAT_DB)
        if models.is_same and (scale := models.ours.graph.scales.get(pair.ours)):
            return Limits(FLOAT_DB, _ROUNDING_STEPS * scale.step)
        # A softmax over many places has only small values, and a sound one rounds most of them to 0.
        return Limits(QUANTISED_DB, _UNIT_STEP if pair.step.role == Role.SQUASHES else 0)

    def _judged(self, expected: Sequence[NDArray[Any]]) -> Verdict | None:
        """The checked model's tensor against these values of the reference's. None if they cannot be compared."""
        models, pair, samples = self._models, self.pair, []
        for ours, theirs in zip((each.ours[pair.ours] for each in self._traces), expected, strict=True):
            one, other = models.ours.real(pair.ours, ours), models.theirs.real(pair.theirs, theirs)
            if not _fits(ours, theirs) or (one is None) != (other is None):
                return None
            if one is not None and other is not None:
                samples.append((one.ravel(), other.ravel()))
            elif ours.dtype.kind in "iu":
                samples.append((ours.ravel().astype(float), theirs.ravel().astype(float)))
        return judged(samples, self._limits())


def _fits(one: NDArray[Any], other: NDArray[Any]) -> bool:
    return squeezed(one.shape) == squeezed(other.shape)
