"""Plain timings, as JSON or as a column of a sheet."""

import re
from collections.abc import Sequence
from typing import Any

from pydantic import Field

from app.formats.imports.reading import Count, Reading, Run, Time, refusal
from app.formats.imports.text import Sheet, folded, number, whole_number
from benchd.fields import Label, Spec

_COLUMN = "iteration_ms"
_PROMPT = re.compile(r"[$#>]$|^```")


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
