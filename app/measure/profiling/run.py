"""The runner's part of a profile, and the choice of how to time the operators."""

from dataclasses import replace
from functools import partial

from app.errors import RunError
from app.host.cpus import confine
from app.host.processes import Parent, ask
from app.measure import loading
from app.measure.profiling import phases, sliced, traced
from app.measure.profiling.load_spec import Bench, Breakdown
from app.models.tflite import flatbuffer
from app.models.tflite.operators import operator_facts
from app.models.tflite.slicing import Slicer
from app.runtimes.litert import adapter as litert
from app.runtimes.protocol import Load
from benchd import Device, Notice, Runtime
from benchd.profile import Level, Profile

_PHASES = "Phases timed by benchd in a fresh process"


def profile(
    parent: Parent, bench: Bench, level: Level, limit_s: float | None = None
) -> tuple[Profile | None, list[Notice]]:
    """A profile that fails costs a warning, and not the timings."""
    made = None
    try:
        timed = ask(parent, partial(phases.measure, bench=bench, level=level), "profiling", limit_s)
        made = Profile(level=Level.BASIC, method=_PHASES, phases=timed)
        if level.includes(Level.MODERATE):
            found = ask(parent, partial(_break_down, bench=bench), "profiling", limit_s)
            made = found.profile(level, f"{_PHASES}. Operators and partitions: {found.method}", timed)
    except RunError as error:
        return made, [
            Notice(
                code="profile_failed", message=f"the timings hold, but the {level} profile failed: {error}"
            )
        ]
    return made, []


def operators_with_fallback(parent: Parent, bench: Bench) -> tuple[Breakdown, list[Notice]]:
    """For a model that has not run here yet."""

    def attempt(request: Load) -> Breakdown:
        return ask(parent, partial(_break_down, bench=replace(bench, request=request)), "profiling")

    return loading.with_fallback(bench.subjects[0], bench.request, attempt)


def _break_down(parent: Parent, bench: Bench) -> Breakdown:
    confine(bench.cpus)
    with loading.running():
        if bench.runtime == Runtime.ONNXRUNTIME:
            from app.measure.profiling import onnx_nodes  # It needs the extra.

            return onnx_nodes.measure(bench)
        if bench.subjects[0].facts.format != "tflite":
            raise RunError("profile_failed", f"benchd cannot time the operators of {bench.runtime}")
        return _break_down_tflite(bench)


def _break_down_tflite(bench: Bench) -> Breakdown:
    request = bench.request
    model = flatbuffer.with_graph_first(request.model, request.subgraph)
    slicer = Slicer(model)
    facts = operator_facts(flatbuffer.read(model), _real_shapes(bench))
    spent = bench.load()
    coverage = spent.coverage()
    assert coverage
    spent.close()
    plain = bench.load()
    try:
        if bench.runtime != Runtime.LITERT:
            raise traced.UntraceableError(f"{bench.runtime} has no profiler")
        if request.device != Device.CPU:  # It takes no external delegate, and slows a GPU tenfold.
            raise traced.UntraceableError(f"LiteRT's profiler cannot time the {request.device}")
        return traced.measure(bench, plain, coverage, slicer.dataflow, facts)
    except traced.UntraceableError as reason:
        return sliced.measure(bench, plain, coverage, slicer, facts, str(reason))


def _real_shapes(bench: Bench) -> dict[int, list[int]]:
    """Inside a delegate, tensors keep their stored shapes. On the plain kernels they get their real ones."""
    try:
        session = litert.INTERPRETERS.load(replace(bench.request, device=Device.CPU, xnnpack=False))
        loading.feed(session, bench.subjects[0])
        session.invoke()
    except (RunError, RuntimeError):
        return {}  # Only its device can run it, and such a model has fixed shapes.
    return session.shapes()
