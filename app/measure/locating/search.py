"""Walks through both models, and tests each operator against the reference's on the same values.

An operator is not named for errors that it only inherits, since those grow with depth in a sound model too.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.errors import RunError
from app.host.cpus import confine
from app.host.processes import Parent
from app.measure.locating import likeness
from app.measure.locating.departure import (
    FLOAT_DB,
    QUANTISED_DB,
    UNIT_STEP,
    Limits,
    Verdict,
    is_as_noisy,
    judged,
    with_noise,
)
from app.measure.locating.finding import SAME_MODEL, Finding, named, unlocated
from app.measure.locating.opened import OpenedModel, Trace
from app.measure.locating.pairing import ancestry, paired
from app.measure.locating.steps import Step, Steps
from app.measure.profiling.load_spec import LoadSpec
from app.measure.quality.layouts import squeezed
from app.models.graph import Node, Role
from benchd.catalog import State
from benchd.quality import Divergence

Samples = Sequence[tuple[list[NDArray[Any]], list[NDArray[Any]]]]
_Traces = Sequence[tuple[Trace, Trace]]
_HELD_BYTES = 128 * 2**20
"""For each model. Both run again for each window of tensors, with fewer samples if the tensors are large."""
_FIRST_WINDOW, _GROWTH, _LARGEST_WINDOW = 8, 4, 64
_EXACT_DB = 60
"""An operator whose result is this close to the reference's is not tested alone."""
_MILD_CLIPPING_DB = 6
"""Random inputs make sound layers clip this much. Such a layer is named only if no later operator departs."""
_ROUNDING_STEPS = 2.5
"""Two sound kernels for one operator on whole numbers differ by up to two steps."""


class _Pair(NamedTuple):
    step: Step
    ours: int
    theirs: int


def search(parent: Parent, checked: LoadSpec, reference: LoadSpec, samples: Samples) -> Finding:
    """Raises a ServiceError that says why, if it cannot tell."""
    confine(checked.cpus)
    with np.errstate(all="ignore"):
        return _Search(checked, reference, samples).first()


class _Search:
    def __init__(self, checked: LoadSpec, reference: LoadSpec, samples: Samples) -> None:
        graphs, specs = likeness.graphs(checked, reference), (checked, reference)
        self._is_quantised = any(graph.is_quantised for graph in graphs)
        self._is_same = len({(spec.input_sets[0].model.sha256, spec.request.subgraph) for spec in specs}) == 1
        ours, theirs = (
            Steps(graph, joins_clamps=self._is_quantised and not self._is_same) for graph in graphs
        )
        inputs = likeness.input_pairs(checked, reference, samples[0][0])
        pairs = paired(ours, theirs, inputs, is_same_graph=self._is_same)
        likeness.check_related(ours, theirs, pairs)
        self._pairs = [
            _Pair(step, step.tensor, other.tensor)
            for step, other in pairs.items()
            if step.node and step.tensor is not None and other.tensor is not None
        ]
        self._steps, self._compared = ours, {*ours.inputs, *(pair.step for pair in self._pairs)}
        self._partners = {pair.theirs: pair.ours for pair in self._pairs}
        self._ours, self._theirs = map(OpenedModel, specs, graphs)
        # Such variables cannot be reset, so a late fault would reach the early operators in the next run.
        keeps_state = checked.input_sets[0].facts.state == State.RESOURCE_VARIABLES
        self._samples = samples[:1] if keeps_state else samples
        self._own_snrs_db: dict[Step, float] = {}

    def first(self) -> Finding:
        closed = self._ours.traces(set(), [arrays for arrays, _ in self._samples], _HELD_BYTES)
        pending, count, largest, is_disturbed = self._pairs, _FIRST_WINDOW, 1, False
        clipped: Finding | None = None
        while pending:
            window, pending = pending[:count], pending[count:]
            traces = self._traces(window)
            for pair in window:
                if not (own := self._departure(pair, traces)):
                    continue
                found = self._divergence(pair, traces, own)
                if not self._only_clips(pair, traces):
                    return Finding(found, clipped.notes if clipped else ())
                clipping = Finding(found, [_clipping(self._nodes(pair.step))])
                if (own.snr_db or 0) < _MILD_CLIPPING_DB:
                    return clipping
                clipped = clipped or clipping
            is_disturbed |= self._changes_outputs(closed, [ours for ours, _ in traces])
            largest = max(largest, *(each.nbytes for trace in traces[0] for each in trace.values()))
            count = min(count * _GROWTH, _LARGEST_WINDOW, _HELD_BYTES // largest or 1)
            del traces
        if clipped:
            return clipped
        if is_disturbed:
            raise unlocated(
                "no operator departs by itself, but the outputs change when the inner tensors are read; the fault"
                " may be in operators that the runtime or the device fuses"
            )
        return self._without_departure()

    def _without_departure(self) -> Finding:
        ends = [step for step in self._steps.computed if step.is_output and step.tensor is not None]
        if left := [node for step in ends if step not in self._compared for node in self._nodes(step)]:
            raise unlocated(
                f"nothing in the reference clearly matches {named(left)}, and no other operator departs; {SAME_MODEL}"
            )
        note = "No operator departs from the reference by more than rounding explains."
        if snrs_db := self._own_snrs_db:
            step = min(snrs_db, key=snrs_db.__getitem__)
            note += f" The largest error is added by {named(self._nodes(step))}: SNR {snrs_db[step]:.1f} dB."
        return Finding(notes=[note])

    def _traces(self, window: Sequence[_Pair]) -> _Traces:
        tensors = {pair.theirs for pair in window}
        tensors.update(*(self._theirs.ancestry(each, self._partners.keys())[1] for each in tensors.copy()))
        partners = {self._partners[tensor] for tensor in tensors if tensor in self._partners}
        theirs = self._theirs.traces(tensors, [arrays for _, arrays in self._samples], _HELD_BYTES)
        ours = self._ours.traces(
            partners, [arrays for arrays, _ in self._samples[: len(theirs)]], _HELD_BYTES
        )
        return list(zip(ours, theirs, strict=False))

    def _changes_outputs(self, closed: Sequence[Trace], opened: Sequence[Trace]) -> bool:
        """A runtime cannot fuse two operators while the tensor between them is read."""
        limits = Limits(QUANTISED_DB if self._is_quantised else FLOAT_DB)
        for tensor in closed[0].keys() & set(self._ours.graph.outputs):
            runs = [
                [self._ours.real(tensor, each[tensor]) for each in pair]
                for pair in zip(closed, opened, strict=False)
            ]
            samples = [
                (one, other)
                for one, other in runs
                if one is not None and other is not None and one.shape == other.shape
            ]
            if judged(samples, limits).departs:
                return True
        return False

    def _in_all(self, pair: _Pair, traces: _Traces) -> Verdict | None:
        return self._judged(pair, traces, [theirs[pair.theirs] for _, theirs in traces])

    def _departure(self, pair: _Pair, traces: _Traces) -> Verdict | None:
        in_all = self._in_all(pair, traces)
        if in_all and not in_all.departs and (in_all.snr_db is None or in_all.snr_db > _EXACT_DB):
            return None
        # An inherited error, however small, can be what makes an operator divide by zero.
        own = in_all if in_all and in_all.is_broken else self._own(pair, traces, in_all)
        if own.departs and not self._is_rounding(pair, traces, own):
            return own
        if own.snr_db is not None:
            self._own_snrs_db[pair.step] = own.snr_db
        return None

    def _divergence(self, pair: _Pair, traces: _Traces, own: Verdict) -> Divergence:
        if len(nodes := self._nodes(pair.step)) > 1:
            raise unlocated(
                f"the model departs in one of {named(nodes)}, which the reference has in another form; {SAME_MODEL}"
            )
        snr_db = (self._in_all(pair, traces) or own).snr_db
        return Divergence(index=nodes[0].index, type=nodes[0].type, name=nodes[0].name, snr_db=snr_db)

    def _only_clips(self, pair: _Pair, traces: _Traces) -> bool:
        """Whether it would agree with a reference that had to keep within the same range."""
        scale = self._ours.graph.scales.get(pair.ours)
        if not scale or not 0 < scale.step < math.inf or traces[0][1][pair.theirs].dtype.kind != "f":
            return False
        verdict = self._judged(
            pair, traces, [np.clip(each, *scale.ends) for each in self._on_our_inputs(pair, traces)]
        )
        return bool(verdict and not verdict.departs)

    def _own(self, pair: _Pair, traces: _Traces, in_all: Verdict | None) -> Verdict:
        """The error that the operator adds. `in_all` also has what it inherits."""
        where = named(self._nodes(pair.step))
        try:
            own = self._judged(pair, traces, self._on_our_inputs(pair, traces))
        except RunError as error:
            if in_all and not in_all.departs:
                return Verdict(departs=False, snr_db=None, is_broken=False)
            raise unlocated(
                f"the values differ at {where}, but the reference's part cannot run alone: {error}"
            ) from None
        if not own:
            raise unlocated(f"the result of {where} has another shape or type in the reference; {SAME_MODEL}")
        return own._replace(departs=own.departs and (not in_all or in_all.departs))

    def _is_rounding(self, pair: _Pair, traces: _Traces, own: Verdict) -> bool:
        """A layer whose large terms cancel has a small result, which even sound 8-bit arithmetic gets wrong."""
        is_layer = any(step.weights for step in ancestry(pair.step, self._compared)[0])
        if own.snr_db is None or not (is_layer and self._is_quantised):
            return False
        noisy, exact = (self._on_our_inputs(pair, traces, is_noisy=each) for each in (True, False))
        if exact[0].dtype.kind != "f":
            return False
        samples = [
            (one.astype(np.float64), other.astype(np.float64))
            for one, other in zip(noisy, exact, strict=True)
        ]
        return is_as_noisy(own, judged(samples, Limits(QUANTISED_DB)))

    def _on_our_inputs(self, pair: _Pair, traces: _Traces, *, is_noisy: bool = False) -> list[NDArray[Any]]:
        """What the reference makes of the values that the checked model's operator got."""
        nodes, read = self._theirs.ancestry(pair.theirs, self._partners.keys())
        if not nodes:
            return [theirs[pair.theirs] for _, theirs in traces]
        samples = [{tensor: self._in_place_of(tensor, *each) for tensor in read} for each in traces]
        if is_noisy:
            samples = [{tensor: with_noise(each) for tensor, each in inputs.items()} for inputs in samples]
        return self._theirs.alone(nodes, samples, pair.theirs)

    def _in_place_of(self, tensor: int, ours: Trace, theirs: Trace) -> NDArray[Any]:
        """The checked model's values for a tensor of the reference, as the reference stores them."""
        if tensor not in self._partners:
            return theirs[tensor]
        stored, like = ours[self._partners[tensor]], theirs[tensor]
        real = self._ours.real(self._partners[tensor], stored)
        if real is not None and self._theirs.real(tensor, like) is not None and not self._is_same:
            stored = self._theirs.stored(tensor, real, like)
        return stored.reshape(like.shape) if _fits(stored, like) else stored

    def _limits(self, pair: _Pair) -> Limits:
        if not self._is_quantised:
            return Limits(FLOAT_DB)
        if self._is_same and (scale := self._ours.graph.scales.get(pair.ours)):
            return Limits(FLOAT_DB, _ROUNDING_STEPS * scale.step)
        # A softmax over many places has only small values, and a sound one rounds most of them to 0.
        return Limits(QUANTISED_DB, UNIT_STEP if pair.step.role == Role.SQUASHES else 0)

    def _judged(self, pair: _Pair, traces: _Traces, expected: Sequence[NDArray[Any]]) -> Verdict | None:
        """None if the two cannot be compared."""
        samples = []
        for ours, theirs in zip((each[pair.ours] for each, _ in traces), expected, strict=True):
            one, other = self._ours.real(pair.ours, ours), self._theirs.real(pair.theirs, theirs)
            if not _fits(ours, theirs) or (one is None) != (other is None):
                return None
            if one is not None and other is not None:
                samples.append((one.ravel(), other.ravel()))
            elif ours.dtype.kind in "iu":
                samples.append((ours.ravel().astype(np.float64), theirs.ravel().astype(np.float64)))
        return judged(samples, self._limits(pair))

    def _nodes(self, step: Step) -> list[Node]:
        """The operators since the last compared tensors. A layer stands for its bias and for changes of shape."""
        steps = ancestry(step, self._compared)[0]
        main = [each for each in steps if not (each.is_foldable or each.role == Role.MOVES)] or steps[-1:]
        return sorted({each.node for each in main if each.node}, key=lambda node: node.index)


def _fits(one: NDArray[Any], other: NDArray[Any]) -> bool:
    return squeezed(one.shape) == squeezed(other.shape)


def _clipping(nodes: Sequence[Node]) -> str:
    return (
        f"The values of {named(nodes)} exceed its quantised range. Either the range is too narrow, or the inputs are"
        " unlike those that it was calibrated on, as random ones are."
    )
