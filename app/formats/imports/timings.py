"""Plain timings, and the JSON of `litert-benchmark`."""

import re
from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel, Field

from app.formats.imports.reading import Count, Reading, Run, Time, refusal
from app.formats.imports.text import Sheet, folded, number, whole_number
from benchd import Notice
from benchd.fields import Label, Spec
from benchd.jobs import base_name
from benchd.profile import Level, PhaseTime, Profile

_COLUMN = "iteration_ms"
_PROMPT = re.compile(r"[$#>]$|^```")
_COARSE_MS = 0.5
"""Below this, two decimals are off by up to 1%."""


class _Plain(Spec):
    iteration_ms: list[Time] = Field(min_length=1)
    label: Label | None = None
    device: Label | None = None
    threads: Count | None = None
    warmup: Count | None = None
    first_call_ms: Time | None = None
    load_ms: Time | None = None
    peak_rss_bytes: Count | None = None


def recognises_plain(document: Any) -> bool:
    return isinstance(document, dict) and _COLUMN in map(str.lower, document)


def read_plain(document: dict[str, Any]) -> Reading:
    plain = _Plain.model_validate({key.lower(): value for key, value in document.items()})
    return Reading("timings", [Run.of_samples(plain.iteration_ms, **plain.model_dump(exclude={_COLUMN}))])


def _is_header(line: str) -> bool:
    return _COLUMN in line.lower() and _COLUMN in folded(Sheet.of(line).cells(line))


def recognises_column(lines: Sequence[str]) -> bool:
    return any(map(_is_header, lines))


def read_column(lines: Sequence[str]) -> Reading:
    """A `label` column, as in a sweep's samples, tells runs apart."""
    start = next(at for at, line in enumerate(lines) if _is_header(line))
    header = folded(Sheet.of(lines[start]).cells(lines[start]))
    sheet, runs = Sheet.of(lines[start]) if len(header) > 1 else Sheet(";"), dict[str, list[float]]()
    rows = [sheet.cells(line) for line in lines[start + 1 :] if not _PROMPT.search(line)]
    commas = [cell for cells in rows for cell in cells if re.fullmatch(r"\d+,\d+", cell)]
    if (
        commas
        and sheet.delimiter * (len(header) > 1) != ";"
        and all(re.fullmatch(r"[1-9]\d{0,2},\d{3}", cell) for cell in commas)
    ):
        whole_number(commas[0])  # It refuses that, as nothing shows the comma to be a decimal one.
    for cells in rows:
        if len(cells) > len(header):
            raise refusal(
                f"a row has {len(cells)} cells under {len(header)} names; write decimals with a point"
            )
        row = dict(zip(header, cells, strict=False))
        runs.setdefault(row.get("label", ""), []).append(number(row.get(_COLUMN, "")))
    if not runs:
        raise refusal("the column `iteration_ms` is empty; add the timings")
    return Reading("timings", [Run.of_samples(times, label=label) for label, times in runs.items()])


class _Latency(BaseModel):
    mean_ms: Time = Field(alias="avg_ms")
    iterations: Count = Field(alias="num_runs", ge=1)
    min_ms: Time | None = None
    max_ms: Time | None = None
    p95_ms: Time | None = None
    p50_ms: Time | None = Field(None, alias="median_ms")
    stddev_ms: Time | None = Field(None, alias="std_ms")
    load_ms: Time | None = Field(None, alias="init_ms")
    first_call_ms: Time | None = Field(None, alias="warmup_first_ms")
    warmup: Count | None = Field(None, alias="num_warmup_runs")


class _LitertBenchmark(BaseModel):
    model: str = ""
    accelerators: list[str] = []
    num_threads: int | None = None
    signature: str | None = None
    latency: _Latency


def recognises_litert(document: Any) -> bool:
    return isinstance(document, dict) and {"latency", "accelerators"} <= document.keys()


def read_litert(document: Any) -> Reading:
    file = _LitertBenchmark.model_validate(document)
    latency = file.latency if file.latency.warmup else file.latency.model_copy(update={"first_call_ms": None})
    figures = {
        **dict(latency),
        "device": next((name for name in file.accelerators if name != "CPU"), "CPU"),
        "threads": file.num_threads,
        "signature": None if file.signature == "<placeholder signature>" else file.signature,
        "runtime": {"name": "litert"},
    }
    known = {"create": latency.load_ms, "first_run": latency.first_call_ms, "inference": latency.mean_ms}
    phases = [PhaseTime(name=name, time_ms=time_ms) for name, time_ms in known.items() if time_ms is not None]
    run = Run(
        figures, profile=Profile(level=Level.BASIC, method="litert-benchmark's own timers", phases=phases)
    )
    coarse = Notice(
        code="coarse_timings",
        message="litert-benchmark rounds to 0.01 ms, which is much of this model's time",
    )
    return Reading(
        "litert-benchmark",
        [run],
        base_name(file.model) or None,
        warnings=[coarse] * (latency.mean_ms < _COARSE_MS),
    )
