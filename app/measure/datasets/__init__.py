"""A user's samples for a check of outputs, read one at a time."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from numpy.typing import NDArray

from app.errors import InvalidError
from app.measure.inputs import ModelInputs
from app.messages import LocalFile
from benchd import Check, Notice


class Sample(NamedTuple):
    arrays: Mapping[int, NDArray[Any]]
    """By the input's position, in the shape that the model gets. Real values, or integers as they were saved."""
    label: int | None


@dataclass(frozen=True)
class Dataset:
    count: int
    shapes: Mapping[int, list[int]]
    """Of the inputs that the dataset feeds."""
    samples: Callable[[], Iterator[Sample]]
    copies: int
    """How often each sample is repeated to fill the model's batch."""
    largest_label: int | None
    has_images: bool
    warnings: list[Notice]


def read(file: LocalFile, check: Check, model_inputs: ModelInputs) -> Dataset:
    raise InvalidError("invalid_dataset", "this version cannot read a dataset")
