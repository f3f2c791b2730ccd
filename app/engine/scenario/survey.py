"""Runs a model once before the scenario, to learn its tensors' real shapes and values."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app import runtimes
from app.engine import feeds
from app.engine.processes import Parent
from app.errors import RunError
from app.graph.slicing import Slicer
from app.runtimes.protocol import Load, Session, one_line
from benchd import Fill, InputSpec, Runtime
from benchd.catalog import TensorInfo

Values = dict[int, NDArray[Any]]


@dataclass(frozen=True)
class ModelSource:
    label: str
    path: Path
    inputs: dict[int, TensorInfo]
    """By tensor, in the model's order."""
    fill: Fill
    seed: int

    def feed(self) -> Values:
        """The same in every process, and for every request."""
        return {
            tensor: feeds.synthesise(
                info, info.shape, InputSpec(), self.fill, np.random.default_rng([self.seed, position])
            ).copy()
            for position, (tensor, info) in enumerate(self.inputs.items())
        }


@dataclass(frozen=True)
class Survey:
    reference: Values
    """The whole model's outputs."""
    boundaries: Values
    """The tensors between its units."""


def survey(parent: Parent, model: ModelSource, outputs: Sequence[int], boundaries: Sequence[int]) -> Survey:
    adapter = runtimes.adapter(Runtime.LITERT)
    reference = _run(adapter.load(Load(model.path)), model, outputs)
    if not boundaries:
        return Survey(reference, {})
    slicer = Slicer(model.path)
    everything = {op.index for op in slicer.dataflow.operators}
    opened_up = slicer.cut(everything, list(model.inputs), boundaries, {})
    return Survey(reference, _run(adapter.load(Load(opened_up)), model, boundaries))


def _run(session: Session, model: ModelSource, outputs: Sequence[int]) -> Values:
    for position, values in enumerate(model.feed().values()):
        session.write(position, values)
    try:
        session.invoke()
    except RuntimeError as error:
        raise RunError("invoke_failed", f"it failed to run: {one_line(error)}; try another `fill`") from None
    return {tensor: session.read(position) for position, tensor in enumerate(outputs)}
