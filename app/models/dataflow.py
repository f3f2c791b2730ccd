"""A model's main graph as operators and the tensors between them, free of any file format."""

from collections.abc import Set
from dataclasses import dataclass
from typing import Self

from benchd.catalog import ModelFacts

PLAIN_TYPES = {"bool", "float16", "float32", "float64", "complex64", "complex128"} | {
    f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}
"""Those of a fixed size that numpy knows."""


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

    @classmethod
    def opaque(cls, facts: ModelFacts) -> Self:
        """For a format that is not cut: its operators without their links."""
        kinds = [each.type for each in facts.operators for _ in range(each.count)]
        ends = range(len(facts.inputs) + len(facts.outputs))
        return cls(
            tuple(Operator(index, kind, (), ()) for index, kind in enumerate(kinds)),
            tuple(ends[: len(facts.inputs)]),
            tuple(ends[len(facts.inputs) :]),
            f"benchd does not cut {facts.format} models",
        )

    def boundary(self, inside: Set[int]) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The tensors that these operators take from the rest of the model, and those that they give it."""
        made = {tensor for op in self.operators if op.index in inside for tensor in op.outputs}
        used = {tensor for op in self.operators if op.index in inside for tensor in op.inputs}
        wanted = {tensor for op in self.operators if op.index not in inside for tensor in op.inputs}
        return tuple(sorted(used - made)), tuple(sorted(made & {*wanted, *self.outputs}))


class Frontier:
    """A run of the graph in progress."""

    def __init__(self, flow: Dataflow) -> None:
        self._pending = {op.index: op for op in flow.operators}
        self._known = set(flow.inputs)

    def first(self) -> int | None:
        return next(iter(self._pending), None)

    def is_ready(self, index: int) -> bool:
        return index not in self._pending or self._known.issuperset(self._pending[index].inputs)

    def take(self, wanted: Set[int]) -> list[int]:
        """Runs the wanted operators that are ready, until none is. One sweep does, as they are in order."""
        taken = []
        for index in sorted(wanted & self._pending.keys()):
            if self.is_ready(index):
                self._known.update(self._pending.pop(index).outputs)
                taken.append(index)
        return taken
