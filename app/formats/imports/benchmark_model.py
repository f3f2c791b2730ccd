"""The log of TFLite's `benchmark_model`, and the operator table that it writes into the log or as CSV."""

import itertools
import math
import re
from collections.abc import Sequence
from typing import Any

from app.formats.imports.reading import Reading, Run, cut_off, left_out, phases_of, refusal, several
from app.formats.imports.text import Sheet, number
from benchd.fields import quote
from benchd.jobs import base_name
from benchd.profile import Level, OperatorTime, Profile, Unit

_NUMBER = r"(\d[\d.]*(?:e[+-]?\d+)?)"
_GRAPH = r"^Graph: \[(.+)\]"
_SUMMARY = rf"inference timings in us:.*(?:Inference \(avg\)|Inference|no stats): {_NUMBER}$"
_HEADER = re.compile(r"\W*node type\b", re.IGNORECASE)
_FIGURES = {
    "min": "min_ms",
    "max": "max_ms",
    "avg": "mean_ms",
    "std": "stddev_ms",
    "median": "p50_ms",
    "p95": "p95_ms",
}
_DEVICES = {
    "gpu": "GPU",
    "hexagon": "DSP",
    "nnapi": "NNAPI",
    "coreml": "CoreML",
}
_WHOLE_TABLE_PCT = 99.5


def recognises(lines: Sequence[str]) -> bool:
    starts = (
        "starting!",
        "running benchmark for at least",
        "count=",
        "inference timings",
        "average inference timings",
    )
    return any(line.lower().startswith(starts) or _HEADER.match(line) for line in lines)


def read(lines: Sequence[str]) -> Reading:
    starts = [at for at, line in enumerate(lines) if line.upper().startswith("STARTING!")]
    bounds = itertools.pairwise([0, *starts[1:], len(lines)])
    skipped: list[str] = []
    runs = [_run(lines[start:stop], skipped) for start, stop in bounds]
    warnings = left_out(skipped, "of the operator table, as not an operator's row")
    return Reading("benchmark_model", runs, name=runs[0].figures["label"], warnings=warnings)


def _find(pattern: str, text: str) -> str | None:
    return found[1] if (found := re.search(pattern, text, re.IGNORECASE | re.MULTILINE)) else None


def _statistics(line: str) -> dict[str, float]:
    """In microseconds. One run gives only `curr`, and equal runs add `(all same)`."""
    found = {key.lower(): number(value) for key, value in re.findall(rf"(\w+)={_NUMBER}", line)}
    if not found["count"]:
        return found
    if "curr" in found and (found["count"] == 1 or "all same" in line):
        alike = "first", "min", "max", "avg", "median", "p95"
        return dict.fromkeys(alike, found["curr"]) | {"count": found["count"]}
    if "std" not in found:
        raise cut_off(f"the line {quote(line)}")
    return found


def _device(text: str) -> str | None:
    applied = re.findall(
        r"applied (\w+) delegate(?:\.|, and the model graph will be (?:complet|partial))", text, re.IGNORECASE
    )
    return next(
        (_DEVICES.get(name.lower(), f"{name} delegate") for name in applied if not name.endswith("NNPACK")),
        None,
    )


def _in_their_units(operators: list[OperatorTime], run_us: float, text: str) -> list[OperatorTime]:
    """Hexagon's profiler puts cycles in the column of milliseconds, where they outgrow the whole run."""
    if "hexagon" not in text.lower() or sum(each.mean for each in operators) <= 1.5 * run_us:
        return operators
    on_cpu = re.compile("[A-Z0-9_]+|TfLite.*")
    return [
        each
        if on_cpu.fullmatch(each.type or "")
        else each.model_copy(update={"unit": Unit.CYCLES, "device": "DSP", "index": None})
        for each in operators
    ]


def _check_is_one_benchmark(text: str, passes: Sequence[dict[str, float]]) -> None:
    """Otherwise one benchmark's figures would be lost, or would get another's name."""
    means_us = [number(each) for each in set(re.findall(_SUMMARY, text, re.IGNORECASE | re.MULTILINE))]
    measured_us = passes[1].get("avg") if len(passes) == 2 else None
    if (
        len(passes) > 2
        or len(means_us) > 1
        or (means_us and measured_us and not math.isclose(means_us[0], measured_us, rel_tol=0.01, abs_tol=1))
        or len(set(re.findall(_GRAPH, text, re.IGNORECASE | re.MULTILINE))) > 1
        or text.lower().count("profiling info for regular benchmark runs") > 1
    ):
        raise several("benchmarks without their STARTING! lines")


def _run(lines: Sequence[str], skipped: list[str]) -> Run:
    text = "\n".join(lines)
    graph = _find(_GRAPH, text)
    figures: dict[str, Any] = {
        "label": graph and base_name(graph),
        "threads": _find(r"^(?:Num threads|#threads used for CPU inference): \[(\d{1,4})\]", text),
        "signature": _find(r"^Signature to run: \[(.+)\]", text),
        "device": _device(text) or ("CPU" if graph and "STARTING!" in text.upper() else None),
    }
    passes = [_statistics(line) for line in lines if re.match(r"count=\d", line, re.IGNORECASE)]
    _check_is_one_benchmark(text, passes)
    tables = _operators(lines, skipped)
    if len(passes) == 2 and "avg" in passes[1] and not _find(r"^(Benchmarking failed)", text):
        warmup, measured = passes
        figures |= {field: measured[key] / 1000 for key, field in _FIGURES.items() if key in measured}
        figures |= {
            "iterations": int(measured["count"]),
            "warmup": int(warmup["count"]),
            "first_call_ms": warmup["first"] / 1000 if "first" in warmup else None,
        }
    elif mean_us := _find(_SUMMARY, text):
        figures["mean_ms"] = number(mean_us) / 1000
    elif passes or graph or not tables:
        complaint = next(
            (line for line in lines if re.search("error|fail|abort|segmentation", line, re.IGNORECASE)), None
        )
        cause = f"failed ({quote(complaint)})" if complaint else "failed, or its log is cut off"
        raise refusal(f"the log has no measured runs, so benchmark_model {cause}; run it again")
    if load_ms := _find(rf"^Initialized session in {_NUMBER} ?ms", text):
        figures["load_ms"] = number(load_ms)
    profile = Profile(
        level=Level.DETAILED if tables else Level.BASIC,
        method="benchmark_model's own timers"
        + (" and operator profiler, in its measured runs" if tables else ""),
        runs=figures.get("iterations"),
        phases=phases_of(figures),
        operators=_in_their_units(tables, 1000 * figures.get("mean_ms", 0), text),
        inference_us=figures["mean_ms"] * 1000 if "mean_ms" in figures else None,
    )
    return Run(figures, profile=profile)


def _operators(lines: Sequence[str], skipped: list[str]) -> list[OperatorTime]:
    """The first table of the regular runs. Those of other graphs lie within its times, and the rest repeat it."""
    lowered = [line.lower() for line in lines]
    titled = [at for at, line in enumerate(lowered) if "profiling info for" in line]
    regular = next((at for at in titled if "regular benchmark runs" in lowered[at]), None)
    if regular is None and titled:
        raise cut_off("the operator profile")
    inner = next((at for at, line in enumerate(lowered) if line.startswith("delegate internal")), len(lines))
    graphs = (
        at
        for at in range(regular or 0, inner)
        if lowered[at].startswith("subgraph (index") and lowered[at].endswith(":")
    )
    # The main graph's table is empty when a later signature ran.
    tables = (
        _table(lines[start:], skipped, required=regular is not None) for start in (regular or 0, *graphs)
    )
    operators = next(filter(None, tables), [])
    if inner == len(lines):
        return operators
    outside = [
        each for each in operators if not re.search("(?<!flex)delegate", each.type or "", re.IGNORECASE)
    ]
    return outside + _table(lines[inner:], skipped, required=True)


def _table(lines: Sequence[str], skipped: list[str], required: bool) -> list[OperatorTime]:
    header = next((at for at, line in enumerate(lines) if _HEADER.match(line)), None)
    if header is None:
        if required:
            raise cut_off("the operator profile")
        return []
    columns, operators, total_pct, last_pct = lines[header].lower(), list[OperatorTime](), 0.0, 0.0
    sheet = None if "[" in columns else Sheet.of(columns)
    leading = 3 if "start" in columns else 2
    for line in lines[header + 1 :]:
        if "=====" in line or _HEADER.match(line):
            if not operators:
                return []
            break
        cells, joint = (sheet.cells(line), ", ") if sheet else (line.split(), " ")
        # A type may hold commas and spaces, so the cells are counted from the two percentages.
        places = range(leading + 1, len(cells) - 4)
        at = next((at for at in places if cells[at].endswith("%") and cells[at + 1].endswith("%")), None)
        if at is None:
            # In a log, a line without a percentage is another program's.
            if re.search(r"\d" if sheet else r"\d%", line):
                skipped.append(quote(line))
        else:
            total_pct += number(cells[at].rstrip("% "))
            last_pct = number(cells[at + 1].rstrip("% "))
            time_us = 1000 * number(cells[at - 1]) * number(cells[at + 3])
            kind, name = joint.join(cells[: at - leading]), joint.join(cells[at + 4 :])
            operators.append(_operator(kind, name, time_us))
    else:
        if not sheet:
            raise cut_off("the operator table")
    if last_pct < _WHOLE_TABLE_PCT or total_pct < _WHOLE_TABLE_PCT - 0.005 * len(operators):
        raise cut_off("the operator table")
    if total_pct > 200 - _WHOLE_TABLE_PCT + 0.005 * len(operators):
        raise refusal(
            f"the operators add up to {total_pct:.0f}%, so rows were added or repeated; import the table unedited"
        )
    return operators


def _operator(kind: str, name: str, time_us: float) -> OperatorTime:
    """The model's own are named `[output]:index`. A delegate numbers its kernels in its own way."""
    if own := re.fullmatch(r"\[(.*)\](?::(\d{1,9}))?", name):
        index = int(own[2]) if own[2] and "delegate" not in kind.lower() else None
        return OperatorTime(mean=time_us, type=kind, name=own[1], index=index)
    if kind == "DelegateOpInvoke":
        kind = name.removeprefix("Delegate/").rpartition(":")[0] or kind
    return OperatorTime(mean=time_us, type=kind, name=name)
