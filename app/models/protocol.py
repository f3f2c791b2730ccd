"""What a format's module provides. Only `Reader` is required."""

from collections.abc import Mapping, Sequence, Set
from pathlib import Path
from typing import Protocol, runtime_checkable

from app.models.dataflow import Dataflow
from app.models.graph import Graph
from benchd.catalog import ModelFacts


class Reader(Protocol):
    def facts(self, path: Path) -> ModelFacts:
        """Raises InvalidError."""


class Slicer(Protocol):
    """One model, ready to be cut."""

    dataflow: Dataflow

    def cut(
        self,
        operators: Set[int],
        inputs: Sequence[int],
        outputs: Sequence[int],
        shapes: Mapping[int, Sequence[int]],
    ) -> bytes:
        """These operators as a model of their own."""


@runtime_checkable
class Slices(Protocol):
    """A format whose models a scenario can split among workers."""

    def slicer(self, path: Path) -> Slicer: ...


@runtime_checkable
class Marks(Protocol):
    """A format whose models can be told from the one that a recorder's log was made with."""

    def marks(self, path: Path) -> set[int]: ...


@runtime_checkable
class Opens(Protocol):
    """A format in whose models a check can locate the operator that departs from a reference."""

    def graph(self, path: Path, subgraph: int) -> Graph: ...
