"""The runner's part of a profile, and the choice of how to time the operators."""

from dataclasses import replace
from functools import partial

from app.errors import RunError
from app.host.cpus import confine
from app.host.processes import Parent, ask
from app.measure import loading
from app.measure.profiling import phases, sliced, traced
from app.measure.profiling.load_spec import Breakdown, LoadSpec
from app.models.tflite import flatbuffer
from app.models.tflite.operators import operator_facts
from app.models.tflite.slicing import Slicer
from app.runtimes.litert import adapter as litert
from app.runtimes.protocol import Load
from benchd import Device, Notice, Runtime
from benchd.profile import Level, Profile

_PHASES = "Phases timed by benchd in a fresh process"


def profile(
    parent: Parent, load_spec: LoadSpec, level: Level, limit_s: float | None = None
) -> tuple[Profile | None, list[Notice]]:
    """A profile that fails costs a warning, and not the timings."""
    made = None
    try:
        timed = ask(parent, partial(phases.measure, load_spec=load_spec, level=level), "profiling", limit_s)
        made = Profile(level=Level.BASIC, method=_PHASES, phases=timed)
        if level.includes(Level.MODERATE):
            found = ask(parent, partial(_break_down, load_spec=load_spec), "profiling", limit_s)
            made = found.profile(level, f"{_PHASES}. Operators and partitions: {found.method}", timed)
    except RunError as error:
        return made, [
            Notice(
                code="profile_failed", message=f"the timings hold, but the {level} profile failed: {error}"
            )
        ]
    return made, []


def operators_with_fallback(parent: Parent, load_spec: LoadSpec) -> tuple[Breakdown, list[Notice]]:
    """For a model that has not run here yet."""

    def attempt(request: Load) -> Breakdown:
        return ask(parent, partial(_break_down, load_spec=replace(load_spec, request=request)), "profiling")

    return loading.with_fallback(load_spec.input_sets[0], load_spec.request, attempt)


def _break_down(parent: Parent, load_spec: LoadSpec) -> Breakdown:
    confine(load_spec.cpus)
    with loading.running():
        if load_spec.runtime == Runtime.ONNXRUNTIME:
            from app.measure.profiling import onnx_nodes  # It needs the extra.

            return onnx_nodes.measure(load_spec)
        if load_spec.input_sets[0].facts.format != "tflite":
            raise RunError("profile_failed", f"benchd cannot time the operators of {load_spec.runtime}")
        return _break_down_tflite(load_spec)


def _break_down_tflite(load_spec: LoadSpec) -> Breakdown:
    request = load_spec.request
    model = flatbuffer.with_graph_first(request.model, request.subgraph)
    slicer = Slicer(model)
    facts = operator_facts(flatbuffer.read(model), _real_shapes(load_spec))
    spent = load_spec.load()
    coverage = spent.coverage()
    assert coverage
    spent.close()
    plain = load_spec.load()
    try:
        if load_spec.runtime != Runtime.LITERT:
            raise traced.UntraceableError(f"{load_spec.runtime} has no profiler")
        if request.device != Device.CPU:  # It takes no external delegate, and slows a GPU tenfold.
            raise traced.UntraceableError(f"LiteRT's profiler cannot time the {request.device}")
        return traced.measure(load_spec, plain, coverage, slicer.dataflow, facts)
    except traced.UntraceableError as reason:
        return sliced.measure(load_spec, plain, coverage, slicer, facts, str(reason))


def _real_shapes(load_spec: LoadSpec) -> dict[int, list[int]]:
    """Inside a delegate, tensors keep their stored shapes. On the plain kernels they get their real ones."""
    try:
        session = litert.INTERPRETERS.load(replace(load_spec.request, device=Device.CPU, xnnpack=False))
        loading.feed(session, load_spec.input_sets[0])
        session.invoke()
    except (RunError, RuntimeError):
        return {}  # Only its device can run it, and such a model has fixed shapes.
    return session.shapes()
