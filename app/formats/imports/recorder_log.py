"""The log of `benchd.Recorder`. Each start of the application, and each name within it, is a run."""

import base64
import io
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel
from pydantic_core import from_json

from app.errors import InvalidError
from app.formats.imports.reading import Count, Reading, Run, refusal
from benchd import Notice
from benchd.imports import ImportedRuntime
from benchd.profile import Level, PhaseTime, Profile
from benchd.recorder_log import FORMAT_VERSION

_FOR_EACH_RUN = "input_copy", "inference", "output_copy"


class _Machine(BaseModel):
    name: str | None = None
    architecture: str | None = None
    cores: Count | None = None
    os: str | None = None
    benchd_version: str | None = None


class _Record(BaseModel):
    session: str
    level: Level | None = None
    machine: _Machine | None = None
    full: bool = False
    series: str | None = None
    phase: str = ""
    ns: list[Count] = []
    runtime: ImportedRuntime | None = None
    threads: Count | None = None
    signature: str | None = None
    inputs: dict[str, str] = {}
    marks: set[Count] = set()


@dataclass
class _Series:
    figures: dict[str, Any] = field(default_factory=dict)
    times_ns: dict[str, list[int]] = field(default_factory=lambda: defaultdict(list))
    inputs: list[dict[str, NDArray[Any]]] = field(default_factory=list)
    marks: set[int] = field(default_factory=set)


def recognises(lines: Sequence[str]) -> bool:
    return any(line.startswith('{"benchd_log"') for line in lines)


def _record(line: str) -> tuple[_Record, dict[str, NDArray[Any]]] | None:
    try:
        document = from_json(line)
        if (version := document.get("benchd_log", FORMAT_VERSION)) > FORMAT_VERSION:
            raise refusal(f"the log has format version {version}, from a later benchd; upgrade this one")
        record = _Record.model_validate(document)
        arrays = {name: io.BytesIO(base64.b64decode(text)) for name, text in record.inputs.items()}
        return record, {
            name: np.lib.format.read_array(array, allow_pickle=False) for name, array in arrays.items()
        }
    except InvalidError:
        raise
    except Exception:  # numpy's header parser lets tokeniser, syntax and memory errors through.
        return None


def read(lines: Sequence[str]) -> Reading:
    reading, damaged, full = Reading("recorder", []), 0, False
    levels, found = dict[str, Level](), defaultdict[tuple[str, str, bool], _Series](_Series)
    for parsed in (_record(line) for line in lines if line.startswith("{") or '"session":' in line):
        if parsed is None:
            damaged += 1
            continue
        record, inputs = parsed
        full |= record.full
        if record.level and record.machine:
            if record.session in levels:
                raise refusal(
                    "the log holds one recording twice, so its calls would count twice; keep one copy"
                )
            levels[record.session], reading.machine = record.level, dict(record.machine)
        if record.series is not None:
            series = found[record.session, record.series, record.phase == "span"]
            series.times_ns[record.phase] += record.ns
            series.inputs += [inputs] if inputs else []
            series.marks |= record.marks
            if record.runtime:
                series.figures = {key: getattr(record, key) for key in ("runtime", "threads", "signature")}
    runs = (
        _run(name, series, levels.get(session, Level.BASIC)) for (session, name, _), series in found.items()
    )
    reading.runs = [run for run in runs if run]
    if not reading.runs:
        raise refusal("the log holds no timed call; use what `wrap` returns, and `close` the recorder")
    if damaged:
        message = f"damaged records, as a crash leaves, were left out: {damaged}"
        reading.warnings.append(Notice(code="damaged_log", message=message))
    if full:
        message = "the log filled up, and later calls are missing; raise `max_bytes`"
        reading.warnings.append(Notice(code="log_full", message=message))
    return reading


def _run(name: str, series: _Series, level: Level) -> Run | None:
    times_ms = {phase: np.array(times, float) / 1e6 for phase, times in series.times_ns.items() if times}
    if "span" in times_ms:
        return Run.of_samples(times_ms["span"], label=name)
    first, later = (times_ms.get(phase, np.empty(0)) for phase in ("first_run", "inference"))
    if not (calls := len(first) + len(later)):
        return None
    figures = {"first_call_ms": first[0] if len(first) else None, "warmup": len(first) if len(later) else 0}
    run = Run.of_samples(later if len(later) else first, label=name, **figures, **series.figures)
    # A run may copy several tensors, so the copies are added up for each.
    phases = [
        PhaseTime(name=phase, time_ms=times.sum() / calls if phase.endswith("_copy") else times.mean())
        for phase in ("allocate", "first_run", *_FOR_EACH_RUN)
        if (times := times_ms.get(phase)) is not None
    ]
    level = Level.MODERATE if level == Level.DETAILED else level  # Until its operators are replayed.
    run.profile = Profile(
        level=level, method="Phases timed by the recorder inside the application", phases=phases
    )
    run.kept_inputs, run.marks = series.inputs, series.marks
    return run
