"""ONNX Runtime's profile: a Chrome trace with an event for each run, and one for each kernel within it."""

import bisect
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, Field, TypeAdapter

from app.analysis.profiles import spread
from app.formats.imports.reading import Reading, Run, Time, left_out, refusal
from app.models.operators import macs
from app.wording import counted
from benchd import Notice
from benchd.catalog import TensorShape
from benchd.fields import quote
from benchd.profile import Level, OperatorTime, PhaseTime, Profile

_KERNEL = "_kernel_time"
_OF_A_NODE = _KERNEL, "_fence_before", "_fence_after"
_PHASES = {"model_loading_uri": "load", "model_loading_array": "load", "session_initialization": "create"}
_DTYPES = {"float": "float32", "double": "float64", "mlfloat16": "float16"}


class _Details(BaseModel):
    op_name: str = ""
    provider: str = ""
    node_index: int | None = None
    input_type_shape: list[dict[str, list[int]]] = []
    output_type_shape: list[dict[str, list[int]]] = []
    activation_size: int | None = None
    parameter_size: int = 0
    output_size: int = 0


class _Event(BaseModel):
    name: str
    cat: str = ""
    ts: Time
    dur: Time = 0
    tid: int = 0
    args: _Details = Field(default_factory=_Details)

    @property
    def end(self) -> float:
        return self.ts + self.dur


def _shapes(listed: list[dict[str, list[int]]]) -> list[TensorShape]:
    return [
        TensorShape(name="", shape=shape, dtype=_DTYPES.get(dtype, dtype))
        for each in listed
        for dtype, shape in each.items()
    ]


@dataclass
class Kernel:
    name: str
    details: _Details
    times_us: list[float]

    def operator(self) -> OperatorTime:
        details, kind = self.details, self.details.op_name
        inputs, outputs = _shapes(details.input_type_shape), _shapes(details.output_type_shape)
        return OperatorTime(
            **spread(self.times_us),
            type=kind or None,
            name=self.name,
            device=details.provider.removesuffix("ExecutionProvider") or None,
            kernels=[kind] if kind else [],
            inputs=inputs,
            outputs=outputs,
            macs=macs(kind, [each.shape for each in inputs], outputs[0].shape) if outputs else None,
            bytes=None
            if details.activation_size is None
            else details.activation_size + details.parameter_size + details.output_size,
        )


@dataclass
class Runs:
    times_us: list[float]
    events: list[list[_Event]]
    phases: list[PhaseTime]
    stray_kernels: int
    """How many lie in no run."""
    unknown: list[str]
    """The names of nodes' events that are neither a kernel nor a fence."""

    def kernels(self, wanted: Sequence[int]) -> list[Kernel]:
        """Over the runs at these positions. A kernel in a loop or a branch is within its caller's time."""
        found: dict[tuple[object, ...], Kernel] = {}
        for column, run in enumerate(wanted):
            busy_until, nameless = dict[int, float](), Counter[str]()
            for event in self.events[run]:
                if event.ts < busy_until.get(event.tid, 0) >= event.end:
                    continue
                busy_until[event.tid] = event.end
                name, kind = event.name.removesuffix(_KERNEL), event.args.op_name
                # Only its place in the run tells it from others.
                if not name and event.args.node_index is None:
                    nameless[kind] += 1
                    name = f"{kind} #{nameless[kind]}"
                if (key := (name, kind, event.args.node_index)) not in found:
                    found[key] = Kernel(name, event.args, [0.0] * len(wanted))
                found[key].times_us[column] += event.dur
        return list(found.values())


def recognises(document: Any) -> bool:
    return isinstance(document, list) and any(
        isinstance(each, dict) and each.get("cat") == "Session" for each in document
    )


def is_excerpt(lines: Sequence[str]) -> bool:
    """Its events, without the start of their list."""
    has_events = any(re.match(r'\{ ?"cat" ?: ?"(Session|Node)"', line) for line in lines)
    return has_events and not any(line.startswith("[") for line in lines)


def read_runs(document: Any) -> Runs:
    events = sorted(
        TypeAdapter(list[_Event]).validate_python(document), key=lambda event: (event.ts, -event.dur)
    )
    runs = [event for event in events if event.name == "model_run"]
    if not runs:
        raise refusal("the ONNX Runtime profile holds no finished run; call `run` before `end_profiling`")
    kernels = [event for event in events if event.name.endswith(_KERNEL)]
    for event in (each for each in (*runs, *kernels) if "dur" not in each.model_fields_set):
        raise refusal(
            f"the event {quote(event.name)} at {event.ts:.0f} has no `dur`; import the profile unedited"
        )
    starts, inside = [run.ts for run in runs], [list[_Event]() for _ in runs]
    latest: dict[int, list[int]] = {}  # By thread, as an application may run one session from several.
    for at, run in enumerate(runs):
        latest.setdefault(run.tid, []).append(at)
    for event in kernels:
        candidates: Sequence[int] = latest.get(event.tid) or range(len(runs))
        place = bisect.bisect_right(candidates, event.ts, key=starts.__getitem__)
        if place and event.ts <= runs[candidates[place - 1]].end:
            inside[candidates[place - 1]].append(event)
    phases = [
        PhaseTime(name=_PHASES[event.name], time_ms=event.dur / 1000)
        for event in events
        if event.name in _PHASES
    ]
    unknown = {each.name for each in events if each.cat == "Node" and not each.name.endswith(_OF_A_NODE)}
    stray = len(kernels) - sum(map(len, inside))
    return Runs([run.dur for run in runs], inside, phases, stray, sorted(unknown))


def read(document: Any) -> Reading:
    runs = read_runs(document)
    # The first run is a warm-up, unless it is the only one.
    warm = range(len(runs.times_us))[1:] or range(1)
    operators = [kernel.operator() for kernel in runs.kernels(warm)]
    run = Run.of_samples(
        [runs.times_us[at] / 1000 for at in warm],
        first_call_ms=runs.times_us[0] / 1000,
        warmup=warm.start,
        load_ms=sum(each.time_ms for each in runs.phases) or None,
    )
    run.profile = Profile(
        level=Level.DETAILED if operators else Level.BASIC,
        method="ONNX Runtime's profiler. Nodes are as the runtime rewrote them, so they have no index",
        runs=len(warm),
        phases=[*runs.phases, PhaseTime(name="first_run", time_ms=runs.times_us[0] / 1000)],
        operators=operators,
        inference_us=spread(runs.times_us[at] for at in warm)["mean"],
    )
    message = (
        "these runs were profiled, which slows them; measure without the profiler for a latency to ship by"
    )
    warnings = [Notice(code="profiled_timings", message=message)]
    if runs.stray_kernels:
        warnings += left_out([counted(runs.stray_kernels, "kernel time")], "as part of no finished run")
    warnings += left_out(list(map(quote, runs.unknown)), f"nodes' events whose names do not end in {_KERNEL}")
    return Reading("onnxruntime", [run], warnings=warnings)
