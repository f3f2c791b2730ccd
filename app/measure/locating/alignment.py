"""A model and its reference, opened, with the tensors that correspond."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray

from app.measure.locating import likeness
from app.measure.locating.opened import OpenedModel, Trace
from app.measure.locating.pairing import ancestry, paired
from app.measure.locating.steps import Step, Steps
from app.measure.profiling.load_spec import LoadSpec
from app.models.graph import Node, Role


class Pair(NamedTuple):
    """A step of the checked model, and its tensor in each model."""

    step: Step
    ours: int
    theirs: int


class Traces(NamedTuple):
    """One sample's tensors in each model."""

    ours: Trace
    theirs: Trace


class Alignment:
    def __init__(self, checked: LoadSpec, reference: LoadSpec, arrays: Sequence[NDArray[Any]]) -> None:
        """`arrays` are one sample's inputs for the checked model."""
        graphs, specs = likeness.graphs(checked, reference), (checked, reference)
        self.is_quantised = any(graph.is_quantised for graph in graphs)
        self.is_same = len({(spec.input_sets[0].model.sha256, spec.request.subgraph) for spec in specs}) == 1
        ours, theirs = (Steps(graph, joins_clamps=self.is_quantised and not self.is_same) for graph in graphs)
        inputs = likeness.input_pairs(checked, reference, arrays)
        partners = paired(ours, theirs, inputs, is_same_graph=self.is_same)
        likeness.check_related(ours, theirs, partners)
        self.pairs = [
            Pair(step, step.tensor, other.tensor)
            for step, other in partners.items()
            if step.node and step.tensor is not None and other.tensor is not None
        ]
        self.our_tensors = {pair.theirs: pair.ours for pair in self.pairs}
        """By the reference's tensor."""
        self.ours, self.theirs = map(OpenedModel, specs, graphs)
        self._steps, self._compared = ours, {*ours.inputs, *(pair.step for pair in self.pairs)}

    def steps(self, step: Step) -> list[Step]:
        """The step, and those before it that have no partner. They can only be tested together."""
        return ancestry(step, self._compared)[0]

    def nodes(self, step: Step) -> list[Node]:
        """The operators of those steps. A layer stands for its bias and for changes of shape."""
        steps = self.steps(step)
        main = [each for each in steps if not (each.is_foldable or each.role == Role.MOVES)] or steps[-1:]
        return sorted({each.node for each in main if each.node}, key=lambda node: node.index)

    def unpaired_ends(self) -> list[Node]:
        """The operators that no pair tests, since no paired tensor follows them."""
        ends = [step for step in self._steps.computed if step.is_output and step.tensor is not None]
        return [node for step in ends if step not in self._compared for node in self.nodes(step)]

    def their_part(self, pair: Pair) -> tuple[set[int], list[int]]:
        """The reference's nodes for a pair, and the tensors that they read."""
        return self.theirs.ancestry(pair.theirs, self.our_tensors.keys())
