"""The method for TFLite: it times one model's operators, each cut out alone, and then the whole."""

import contextlib
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.analysis.costs.calibration import Calibration, TimedOperator, WholeRun
from app.kinds.calibrate.features import read_features
from app.kinds.calibrate.methods import Source, SourceResult
from app.kinds.calibrate.timer import OPERATOR, WHOLE, Timer
from app.measure.processes import ModelProcess
from app.models.dataflow import Operator
from app.models.tflite import flatbuffer, grid
from app.models.tflite.features import features_of
from app.models.tflite.grid import GRID, reference_networks
from app.models.tflite.slicing import Slicer
from app.runtimes.protocol import Load, Session
from benchd import CalibrateJob, Device

__all__ = ["GRID", "measure", "read_features", "reference_networks", "rewriter"]

_WHOLE_EVERY = 16
"""Operators between two timings of the whole model. A short model gets three, so that a median drops a bad one."""


def rewriter() -> None:
    """The operators are the file's own."""


def _random_inputs(model: Load, seed: int) -> list[NDArray[Any]]:
    """It does not load the model, so an operator that the runtime lacks costs only its own time."""
    random, graph = np.random.default_rng(seed), flatbuffer.read(model.model).subgraphs[0]
    tensors = (graph.tensors[index] for index in graph.inputs)
    described = ((flatbuffer.DTYPE_NAMES[each.type], each.shape) for each in tensors)
    return [
        random.uniform(0, 3 if dtype == "float32" else 127, shape).astype(dtype) for dtype, shape in described
    ]


class _Walk:
    """Runs the operators in order, each on the values that those before it made."""

    def __init__(self, timer: Timer, device: Device, slicer: Slicer, inputs: Sequence[NDArray[Any]]) -> None:
        self._timer, self._device, self._slicer = timer, device, slicer
        self._values = dict(zip(slicer.dataflow.inputs, inputs, strict=True))
        self._last_reader = {tensor: op.index for op in slicer.dataflow.operators for tensor in op.inputs}
        self.shapes = {tensor: list(values.shape) for tensor, values in self._values.items()}
        self.timed: dict[int, tuple[float, float]] = {}
        self.refused: list[int] = []

    def step(self, op: Operator) -> None:
        inputs = list(dict.fromkeys(op.inputs))
        if not self._values.keys() >= set(inputs):
            return
        part = Load(self._slicer.cut({op.index}, inputs, op.outputs, self.shapes))
        values, timer = [self._values[tensor] for tensor in inputs], self._timer
        if session := timer.on(self._device, part, values):
            timing = timer.timed(session, OPERATOR)
            self._keep(session, op)
            if timer.is_on_device(session):
                self.timed[op.index] = timing
            else:
                self.refused.append(op.index)
        elif not timer.on_cpu and (session := timer.on(Device.CPU, part, values)):
            self._keep(session, op)
            self.refused.append(op.index)
        if session:
            session.close()
        for tensor in inputs:
            if self._last_reader[tensor] == op.index:
                del self._values[tensor]

    def _keep(self, session: Session, op: Operator) -> None:
        for position, tensor in enumerate(op.outputs):
            # A resource handle has no values, so its readers are skipped.
            with contextlib.suppress(ValueError):
                self._values[tensor] = session.read(position)
                self.shapes[tensor] = list(self._values[tensor].shape)


def measure(
    process: ModelProcess, job: CalibrateJob, request: Load, references: Sequence[bytes], source: Source
) -> SourceResult:
    timer = Timer(
        adapter := process.adapter(job.runtime), request, [(Load(each), None) for each in references]
    )
    if model_inputs := source.model_inputs:
        model = model_inputs.request()
        inputs = model_inputs.arrays()
    else:
        model = Load(GRID[source.name]())
        inputs = _random_inputs(model, job.seed)
    content = flatbuffer.with_graph_first(model.model, model.subgraph)
    slicer, wholes = Slicer(content), []
    whole = timer.on(job.device, model, inputs) if model_inputs or source.name in grid.NETWORKS else None
    walk = _Walk(timer, job.device, slicer, inputs)
    every = min(_WHOLE_EVERY, math.ceil(len(slicer.dataflow.operators) / 3))
    for at, op in enumerate(slicer.dataflow.operators):
        walk.step(op)
        if whole and at % every == 0:
            time_us, pace_us = timer.timed(whole, WHOLE)
            wholes.append(WholeRun(time_us=time_us, pace_us=pace_us))

    described = features_of(flatbuffer.read(content), walk.shapes)
    features = {index: each for index, (_, each) in described.items()}
    calibration = Calibration(
        backend=job.backend,
        source=model_inputs.model.sha256 if model_inputs else source.name,
        runtime_version=adapter.INFO.version,
        call_us=timer.call_us(Load(grid.doubling("float32", 4))),
        software=timer.software,
        operators=[
            TimedOperator(features=features[index], time_us=time_us, pace_us=pace_us)
            for index, (time_us, pace_us) in walk.timed.items()
            if index in features
        ],
        refused=[features[index] for index in walk.refused if index in features],
        wholes=wholes if walk.timed.keys() >= features.keys() else [],
    )
    left = features.keys() - walk.timed.keys() - set(walk.refused)
    return SourceResult(calibration, sorted({features[index].type for index in left}))
