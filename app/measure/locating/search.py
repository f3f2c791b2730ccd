"""The search for the first operator that departs from the reference. It runs in a worker.

Both models run whole, with their inner tensors as more outputs. A tensor that differs may only carry the noise
of the layers before it. So the reference's operator runs again, alone, on the checked model's inputs to it: what
still differs is that operator's own error.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.errors import RunError
from app.host.cpus import confine
from app.host.processes import Parent
from app.measure.locating.departure import Verdict, judged
from app.measure.locating.opened import OpenedModel, Trace
from app.measure.locating.pairing import ancestry, paired
from app.measure.locating.steps import Step, Steps
from app.measure.profiling.load_spec import LoadSpec
from app.measure.quality.input_matching import InputMatch
from app.measure.quality.layouts import squeezed
from app.models.graph import Graph, Node, Role
from app.models.protocol import Opens
from app.wording import listing
from benchd.catalog import State
from benchd.quality import Divergence

Samples = Sequence[tuple[list[NDArray[Any]], list[NDArray[Any]]]]
_HELD_BYTES = 64 * 2**20
"""For each model. Both run again for each window of tensors, with fewer samples if the tensors are large."""
_FIRST_WINDOW, _GROWTH, _LARGEST_WINDOW = 8, 4, 64
_WEIGHTS_MAY_DIFFER = 0.02
_LEAST_PAIRED = 0.25
"""A model with fused attention has a partner of the same type for only a third of its steps."""
_SAME_MODEL = "give the float model that this one was made from as `check.reference`"


class _Pair(NamedTuple):
    step: Step
    ours: int
    theirs: int


def search(parent: Parent, checked: LoadSpec, reference: LoadSpec, samples: Samples) -> Divergence | None:
    """Raises a ServiceError that says why, if it cannot tell."""
    confine(checked.cpus)
    with np.errstate(all="ignore"):
        return _Search(checked, reference, samples).first()


def _unlocated(why: str) -> RunError:
    return RunError("not_located", why)


def _graphs(checked: LoadSpec, reference: LoadSpec) -> list[Graph]:
    ours, theirs = (spec.input_sets[0].format for spec in (checked, reference))
    if ours != theirs:
        raise _unlocated(
            f"the model is {ours.title} and its reference is {theirs.title}, and operators can be matched only"
            f" within one format; give a {ours.title} model as `check.reference`"
        )
    if not isinstance(reader := ours.reader(), Opens):
        raise _unlocated(f"benchd cannot read the tensors inside {ours.title} models")
    return [
        reader.graph(spec.input_sets[0].model.path, spec.request.subgraph) for spec in (checked, reference)
    ]


def _input_pairs(checked: LoadSpec, reference: LoadSpec, samples: Samples) -> dict[int, int]:
    theirs = reference.input_sets[0]
    match = InputMatch(checked.input_sets[0], [list(each.shape) for each in samples[0][0]], theirs)
    if match.moves_channels:
        raise _unlocated(f"the two models keep their channels on different axes; {_SAME_MODEL}")
    positions = {id(tensor): at for at, tensor in enumerate(theirs.signature.inputs)}
    return {at: positions[id(twin)] for at, twin in match.twins.items()}


def _check_related(ours: Steps, theirs: Steps, pairs: dict[Step, Step]) -> None:
    count, other = (sum(step.weights for step in each.computed) for each in (ours, theirs))
    alike = sum(step in pairs and pairs[step].role == step.role for step in ours.computed)
    if abs(count - other) > _WEIGHTS_MAY_DIFFER * other:
        cause = f"the model's layers have {count:,} weights, and the reference's have {other:,}"
    elif alike < _LEAST_PAIRED * len(ours.computed):
        cause = f"only {alike} of the model's {len(ours.computed)} operators are in the reference too"
    else:
        return
    raise _unlocated(f"the architectures differ: {cause}; {_SAME_MODEL}")


class _Search:
    def __init__(self, checked: LoadSpec, reference: LoadSpec, samples: Samples) -> None:
        graphs, specs = _graphs(checked, reference), (checked, reference)
        self._is_quantised = any(graph.is_quantised for graph in graphs)
        is_same = len({(spec.input_sets[0].model.sha256, spec.request.subgraph) for spec in specs}) == 1
        ours, theirs = (Steps(graph, joins_clamps=self._is_quantised and not is_same) for graph in graphs)
        pairs = paired(ours, theirs, _input_pairs(checked, reference, samples), is_same_graph=is_same)
        _check_related(ours, theirs, pairs)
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

    def first(self) -> Divergence | None:
        pending, count, largest = self._pairs, _FIRST_WINDOW, 1
        while pending:
            traces = self._traces(pending[:count])
            for pair in pending[:count]:
                if found := self._examined(pair, traces):
                    return found
            largest = max(largest, *(each.nbytes for trace in traces[0] for each in trace.values()))
            pending, count = (
                pending[count:],
                min(count * _GROWTH, _LARGEST_WINDOW, _HELD_BYTES // largest or 1),
            )
            del traces
        ends = [step for step in self._steps.computed if step.is_output and step.tensor is not None]
        if left := [node for step in ends if step not in self._compared for node in self._nodes(step)]:
            raise _unlocated(
                f"nothing in the reference matches {_named(left)}, and no other operator departs; {_SAME_MODEL}"
            )
        return None

    def _traces(self, window: Sequence[_Pair]) -> list[tuple[Trace, Trace]]:
        tensors = {pair.theirs for pair in window}
        tensors.update(*(self._theirs.ancestry(each, self._partners.keys())[1] for each in tensors.copy()))
        partners = {self._partners[tensor] for tensor in tensors if tensor in self._partners}
        theirs = self._theirs.traces(tensors, [arrays for _, arrays in self._samples], _HELD_BYTES)
        ours = self._ours.traces(
            partners, [arrays for arrays, _ in self._samples[: len(theirs)]], _HELD_BYTES
        )
        return list(zip(ours, theirs, strict=False))

    def _examined(self, pair: _Pair, traces: Sequence[tuple[Trace, Trace]]) -> Divergence | None:
        actual = [ours[pair.ours] for ours, _ in traces]
        in_all = self._judged(pair, actual, [theirs[pair.theirs] for _, theirs in traces])
        if in_all and not in_all.departs:
            return None
        nodes = self._nodes(pair.step)
        try:
            own = self._judged(pair, actual, [self._on_our_inputs(pair, *each) for each in traces])
        except RunError as error:
            raise _unlocated(
                f"the values first differ at {_named(nodes)}, but the reference's part cannot run alone: {error}"
            ) from None
        if not own:
            raise _unlocated(
                f"the result of {_named(nodes)} has another shape or type in the reference; {_SAME_MODEL}"
            )
        if not own.departs:
            return None
        if len(nodes) > 1:
            raise _unlocated(
                f"the model departs in one of {_named(nodes)}, where the reference is built in another way;"
                f" {_SAME_MODEL}"
            )
        snr_db = (in_all or own).snr_db
        return Divergence(index=nodes[0].index, type=nodes[0].type, name=nodes[0].name, snr_db=snr_db)

    def _on_our_inputs(self, pair: _Pair, ours: Trace, theirs: Trace) -> NDArray[Any]:
        """What the reference makes of the values that the checked model's operator got."""
        nodes, read = self._theirs.ancestry(pair.theirs, self._partners.keys())
        if not nodes:
            return theirs[pair.theirs]
        inputs = {tensor: theirs[tensor] for tensor in read}
        for tensor in self._partners.keys() & read:
            stored, like = ours[self._partners[tensor]], theirs[tensor]
            real = self._ours.real(self._partners[tensor], stored)
            if real is not None and self._theirs.real(tensor, like) is not None:
                stored = self._theirs.stored(tensor, real, like)
            inputs[tensor] = stored.reshape(like.shape) if _fits(stored, like) else stored
        return self._theirs.alone(nodes, inputs, pair.theirs)

    def _judged(
        self, pair: _Pair, actual: Sequence[NDArray[Any]], expected: Sequence[NDArray[Any]]
    ) -> Verdict | None:
        """None if the two cannot be compared."""
        samples = []
        for ours, theirs in zip(actual, expected, strict=True):
            one, other = self._ours.real(pair.ours, ours), self._theirs.real(pair.theirs, theirs)
            if not _fits(ours, theirs) or (one is None) != (other is None):
                return None
            if one is not None and other is not None:
                samples.append((one.ravel(), other.ravel()))
            elif ours.dtype.kind in "iu":
                samples.append((ours.ravel().astype(np.float64), theirs.ravel().astype(np.float64)))
        return judged(samples, is_quantised=self._is_quantised, is_squashed=pair.step.role == Role.SQUASHES)

    def _nodes(self, step: Step) -> list[Node]:
        """The operators since the last compared tensors. A layer stands for its bias and for changes of shape."""
        steps = ancestry(step, self._compared)[0]
        main = [each for each in steps if not (each.is_foldable or each.role == Role.MOVES)] or steps[-1:]
        return sorted({each.node for each in main if each.node}, key=lambda node: node.index)


def _fits(one: NDArray[Any], other: NDArray[Any]) -> bool:
    return squeezed(one.shape) == squeezed(other.shape)


def _named(nodes: Sequence[Node]) -> str:
    names = listing([f"{node.index} ({node.type} {node.name!r})" for node in nodes])
    return f"operator {names}" if len(nodes) == 1 else f"the operators {names}"
