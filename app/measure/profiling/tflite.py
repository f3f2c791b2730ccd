"""Chooses how to time a TFLite model's operators: by LiteRT's profiler, or by running each alone."""

from dataclasses import replace
from functools import partial

from app.errors import RunError
from app.measure import loading
from app.measure.inputs import ModelInputs
from app.measure.profiling import sliced, traced
from app.measure.profiling.load_spec import Breakdown, LoadSpec
from app.models.tflite import flatbuffer
from app.models.tflite.operators import operator_facts
from app.models.tflite.slicing import Slicer
from app.runtimes.litert.adapter import INTERPRETERS
from app.runtimes.litert.events import Tracer
from app.runtimes.protocol import Load
from benchd import Device


def measure(load_spec: LoadSpec) -> Breakdown:
    request = load_spec.request
    model = flatbuffer.with_graph_first(request.model, request.subgraph)
    slicer = Slicer(model)
    shapes = load_spec.process.on_host(partial(_real_shapes, request, load_spec.input_sets[0]))
    facts = operator_facts(flatbuffer.read(model), shapes)
    spent = load_spec.load()
    coverage = spent.coverage()
    if not coverage:
        raise RunError("profile_failed", "one run has more events than LiteRT's profiler holds")
    spent.close()
    plain = load_spec.load()
    if not isinstance(load_spec.adapter, Tracer):
        why_untraced = f"{load_spec.runtime} has no profiler"
    elif request.device != Device.CPU:  # The profiler takes no external delegate, and slows a GPU tenfold.
        why_untraced = f"LiteRT's profiler cannot time the {request.device}"
    else:
        try:
            return traced.measure(load_spec, plain, coverage, slicer.dataflow, facts)
        except traced.UntraceableError as reason:
            why_untraced = str(reason)
    return sliced.measure(load_spec, plain, coverage, slicer, facts, why_untraced)


def _real_shapes(request: Load, model_inputs: ModelInputs) -> dict[int, list[int]]:
    """Inside a delegate, tensors keep their stored shapes. On the plain kernels they get their real ones."""
    try:
        session = INTERPRETERS.load(replace(request, device=Device.CPU, default_delegate=False))
        loading.feed(session, model_inputs)
        session.invoke()
    except (RunError, RuntimeError):
        return {}  # Only its device can run it, and such a model has fixed shapes.
    return session.shapes()
