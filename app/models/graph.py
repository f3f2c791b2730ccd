"""A model's operators and tensors in the detail that comparing two models needs, free of any file format."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple

from numpy.typing import NDArray


class Role(Enum):
    COMPUTES = auto()
    CONVERTS = auto()
    """Its first output holds its input's values, perhaps in another type. It quantises, dequantises or casts."""
    MEASURES = auto()
    """Its output says nothing of its input's values, like a shape."""
    CLAMPS = auto()
    """A quantiser may leave it out, since a tensor's range does the same."""
    FOLDS = auto()
    """A converter may fold it into the operator before it, like a bias."""
    MOVES = auto()
    """It only rearranges values."""
    SQUASHES = auto()
    """Its output lies within -1 and 1. That is its quantised range too, however small the values are."""


@dataclass(frozen=True)
class Node:
    index: int
    type: str
    name: str
    """These three are as in a profile."""
    kind: str
    """The type that it has in a float model."""
    role: Role
    inputs: tuple[int, ...]
    """With constants."""
    outputs: tuple[int, ...]


class Scale(NamedTuple):
    step: float
    zero_point: int
    dtype: str
    """The type that stores the values."""

    @property
    def ends(self) -> tuple[float, float]:
        """The lowest and the highest real value."""
        bits = int(self.dtype.partition("int")[2])
        lowest = 0 if self.dtype.startswith("u") else -(2 ** (bits - 1))
        return (lowest - self.zero_point) * self.step, (lowest + 2**bits - 1 - self.zero_point) * self.step


class Graph(ABC):
    """Tensors are known by number."""

    nodes: Sequence[Node]
    """In an order in which they can run."""
    inputs: Sequence[int]
    outputs: Sequence[int]
    names: Sequence[str]
    """Each tensor's, without what a quantiser adds to it. Empty if it may be another tensor's in a twin."""
    weights: Mapping[int, int]
    """The number of values in each stored matrix or filter."""
    scales: Mapping[int, Scale]
    unreadable: Set[int]
    """Tensors whose real values cannot be read from a runtime."""
    is_quantised: bool

    @abstractmethod
    def exposing(self, tensors: Sequence[int]) -> bytes:
        """The whole model, with these outputs after its own."""

    @abstractmethod
    def part(self, nodes: Set[int], inputs: Mapping[int, NDArray[Any]], output: int) -> bytes:
        """The nodes of these indices as a model of their own, for inputs of these types and shapes."""


def weight_count(shape: Sequence[int]) -> int:
    """0 for a vector, since converters add and fold biases and scales freely."""
    return math.prod(shape) if sum(extent > 1 for extent in shape) > 1 else 0
