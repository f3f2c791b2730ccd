"""A model's main graph as operators and the tensors between them, free of any file format."""

from collections.abc import Set
from dataclasses import dataclass


@dataclass(frozen=True)
class Operator:
    index: int
    """Its position in the model's own graph."""
    type: str
    inputs: tuple[int, ...]
    """Without constants."""
    outputs: tuple[int, ...]
    convolution_macs: int = 0


@dataclass(frozen=True)
class Dataflow:
    operators: tuple[Operator, ...]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    obstacle: str | None = None
    """Why the graph cannot be cut, if so."""
    stateful: bool = False

    def boundary(self, inside: Set[int]) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The tensors that these operators take from the rest of the model, and those that they give it."""
        made = {tensor for op in self.operators if op.index in inside for tensor in op.outputs}
        used = {tensor for op in self.operators if op.index in inside for tensor in op.inputs}
        wanted = {tensor for op in self.operators if op.index not in inside for tensor in op.inputs}
        return tuple(sorted(used - made)), tuple(sorted(made & {*wanted, *self.outputs}))
