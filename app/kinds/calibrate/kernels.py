"""The method for ONNX: it times the nodes that the runtime has made of a model, with the runtime's profiler.

The runtime fuses nodes and changes their layout, so the model's own nodes, cut out alone, would not add up.
"""

import json
import platform
import statistics
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from app import runtimes
from app.analysis.costs.calibration import Calibration, TimedOperator, WholeRun
from app.errors import InvalidError, RunError
from app.formats.imports.onnx_profile import Kernel, read_runs
from app.kinds.calibrate.methods import Source, SourceResult
from app.kinds.calibrate.timer import WHOLE, Timer
from app.measure.processes import ModelProcess, ThisProcess
from app.measure.timing import Extent, time_runs
from app.models.features import Features
from app.models.onnx import grid, protobuf, sizes
from app.models.onnx.facts import facts as model_facts
from app.models.onnx.features import features_of
from app.models.onnx.grid import GRID, reference_networks
from app.models.onnx.grid.network import AID
from app.models.operators import OperatorFacts
from app.runtimes.onnx_setup import Profiler
from app.runtimes.protocol import Load
from benchd import CalibrateJob, Runtime
from benchd.catalog import TensorShape

__all__ = ["GRID", "measure", "read_features", "reference_networks", "rewriter"]

_ROUNDS = 3
_ROUND_US = 50_000
_FEWEST_RUNS, _MOST_RUNS = 2, 8
"""Profiled runs in a round, after one that refills the caches."""
_IDLE_NODES = 32


class _Profile(NamedTuple):
    rewritten: bytes
    kernels: dict[str, Kernel]
    paces_us: list[float]
    """For each of a kernel's times."""
    wholes: list[WholeRun]


def _rewritten(request: Load) -> bytes:
    with ThisProcess().scratch_file(".onnx") as file:
        runtimes.adapter(Runtime.ONNXRUNTIME).load(replace(request, rewritten_to=file.path)).close()
        return file.read()


def rewriter() -> str:
    """The runtime does not publish the width of its blocks, so it gets a convolution with one channel to fill up."""
    tensors = sizes.known_tensors(model := protobuf.read(_rewritten(Load(grid.one_channel()))))
    block = next(tensors[node.input[1]].shape[0] for node in model.graph.node if node.op_type == "Conv")
    version = runtimes.adapter(Runtime.ONNXRUNTIME).INFO.version
    return f"onnxruntime {version} on {platform.machine()} with channels in blocks of {block}"


def read_features(request: Load) -> list[tuple[OperatorFacts, Features]]:
    """The shapes are fixed only after the rewriting, since a job's session does not know them either."""
    model = protobuf.read(rewritten := _rewritten(request))
    assert isinstance(request.model, Path)
    inputs = enumerate(model_facts(request.model).inputs)
    shapes = {each.name: request.shapes.get(at, each.shape) for at, each in inputs}
    try:
        sized = _rewritten(Load(sizes.exposed(rewritten, shapes), only_folds=True))
    except RunError as error:
        raise InvalidError(
            "invalid_shape", f"inputs: with the shapes {list(shapes.values())} {error}; try others"
        ) from None
    return features_of(model, sizes.known_tensors(model) | sizes.known_tensors(protobuf.read(sized)))


def _generated(model: bytes, seed: int = 0) -> tuple[Load, list[NDArray[Any]]]:
    random, inputs = np.random.default_rng(seed), sizes.inputs_of(protobuf.read(model))
    return Load(model), [random.uniform(0.1, 1, each.shape).astype(each.dtype) for each in inputs]


def _profile(process: ModelProcess, timer: Timer, request: Load, inputs: Sequence[NDArray[Any]]) -> _Profile:
    """Profiled runs take turns with plain ones. Only the profiled session's own graph has the names of its kernels."""
    adapter, plain = process.adapter(Runtime.ONNXRUNTIME), timer.open(request, inputs)
    assert isinstance(adapter, Profiler)
    with process.scratch_file(".onnx") as file:
        named = replace(request, model=sizes.with_names(request.model), rewritten_to=file.path)
        twin, _, read_log = adapter.load_profiled(named)
        rewritten = file.read()
    for position, values in enumerate(inputs):
        twin.write(position, values)
    wholes, wanted, paces_us, done = [], list[int](), list[float](), 0
    for _ in range(_ROUNDS):
        time_us, pace_us = timer.timed(plain, WHOLE)
        wholes.append(WholeRun(time_us=time_us, pace_us=pace_us))
        runs, before_us = min(max(int(_ROUND_US / time_us), _FEWEST_RUNS), _MOST_RUNS), timer.pace.now_us()
        time_runs(twin.invoke, Extent.exactly(1 + runs))
        paces_us += [statistics.fmean([before_us, timer.pace.now_us()])] * runs
        wanted += range(done + 1, done := done + 1 + runs)
    kernels = read_runs(json.loads(read_log())).kernels(wanted)
    for session in (plain, twin):
        session.close()
    return _Profile(rewritten, {each.name: each for each in kernels}, paces_us, wholes)


def _typical_us(kernel: Kernel, paces_us: Sequence[float]) -> float:
    """At the median pace. It is the mean of the middle half, since the profiler gives whole microseconds."""
    times_us = np.sort(np.array(kernel.times_us) / paces_us) * statistics.median(paces_us)
    return float(times_us[(quarter := len(times_us) // 4) : len(times_us) - quarter].mean())


def _overhead_us(process: ModelProcess, timer: Timer, request: Load, call_us: float) -> float:
    """What the profiler adds to the time of each node."""
    chain, inputs = _generated(grid.idle(_IDLE_NODES))
    found = _profile(process, timer, replace(request, model=chain.model), inputs)
    profiled_us = sum(_typical_us(each, found.paces_us) for each in found.kernels.values())
    return (
        max(profiled_us + call_us - statistics.median(each.time_us for each in found.wholes), 0) / _IDLE_NODES
    )


def _seen_tensors(model: Any, kernels: dict[str, Kernel]) -> dict[str, TensorShape]:
    """A profile leaves out the outputs that are no tensors, and then the others cannot be told apart."""
    seen: dict[str, TensorShape] = {}
    for node in (each for each in model.graph.node if each.name in kernels):
        names, outputs = list(filter(None, node.output)), kernels[node.name].operator().outputs or []
        if len(outputs) == len(names):
            for name, each in zip(names, outputs, strict=True):
                seen[name] = each.model_copy(update={"name": name})
    return seen


def measure(
    process: ModelProcess, job: CalibrateJob, request: Load, references: Sequence[bytes], source: Source
) -> SourceResult:
    timer = Timer(adapter := process.adapter(job.runtime), request, map(_generated, references))
    if model_inputs := source.model_inputs:
        load, inputs = model_inputs.request(), model_inputs.arrays()
    else:
        load, inputs = _generated(GRID[source.name](), job.seed)
    try:
        found = _profile(process, timer, replace(request, model=load.model), inputs)
    except RuntimeError as error:
        raise RunError(
            "invoke_failed", f"it does not run ({error}); try other `dimensions` or another `fill`"
        ) from None
    call_us = timer.call_us(*_generated(grid.idle(1)))
    # A stored time is that of the operator as a model of its own.
    added_us = call_us - _overhead_us(process, timer, request, call_us)

    model = protobuf.read(found.rewritten)
    fed = {
        each.name: TensorShape(name=each.name, shape=list(values.shape), dtype=each.dtype)
        for each, values in zip(sizes.inputs_of(protobuf.read(load.model)), inputs, strict=True)
    }
    described = features_of(model, sizes.known_tensors(model) | fed | _seen_tensors(model, found.kernels))
    skipped = sorted({facts.type for facts, _ in described if facts.name not in found.kernels})
    calibration = Calibration(
        backend=job.backend,
        source=model_inputs.model.sha256 if model_inputs else source.name,
        runtime_version=adapter.INFO.version,
        rewriter=rewriter(),
        call_us=call_us,
        software=False,
        operators=[
            TimedOperator(
                features=features,
                time_us=max(_typical_us(kernel, found.paces_us) + added_us, call_us),
                pace_us=statistics.median(found.paces_us),
            )
            for facts, features in described
            if (kernel := found.kernels.get(facts.name)) and not facts.name.startswith(AID)
        ],
        refused=[],
        wholes=found.wholes if (model_inputs or source.name in grid.NETWORKS) and not skipped else [],
    )
    return SourceResult(calibration, skipped)
