"""The CSV of snpe_bench: pairs of settings, then tables with a group of columns for each runtime."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from app.formats.imports import snpe
from app.formats.imports.reading import Reading, Run, cut_off, left_out, refusal, several
from app.formats.imports.summary_rows import statistic_named
from app.formats.imports.text import cells_of, delimiter_of, folded, whole_number
from benchd import Notice
from benchd.fields import quote
from benchd.profile import OperatorTime, Unit

_GROUP = re.compile(r"(\w+?)_(timing|mem)\s*\((\d{1,9}) runs?\)", re.IGNORECASE)
_LAYER = re.compile(r"layer_(\d{1,9})(?:\s*\(Name:\s*(.*?)\s+Type:\s*(.*)\))?", re.IGNORECASE)
_COLUMNS = "avg", "max", "min"


@dataclass
class _Group:
    runs: int
    rows: dict[str, dict[str, float]] = field(default_factory=dict)
    devices: dict[str, str | None] = field(default_factory=dict)


def recognises(lines: Sequence[str]) -> bool:
    return any(
        "snpe sdk version" in line[:40].lower() or ("_timing" in line.lower() and _GROUP.search(line[:2000]))
        for line in lines
    )


def read(lines: Sequence[str]) -> Reading:
    headers = [at for at, line in enumerate(lines) if _GROUP.search(line[:2000])]
    if not headers:
        raise refusal(
            "snpe_bench's file has no table of timings, so the run failed or the file is cut off; run it again"
        )
    delimiter = delimiter_of(" ".join(lines[headers[0] : headers[0] + 2]))
    rows = [cells_of(line, delimiter) for line in lines]
    settings = {row[0].lower().rstrip(":"): row[1] for row in rows[: headers[0]] if len(row) > 1}
    groups: dict[str, _Group] = {}
    skipped: list[str] = []
    for start, stop in zip(headers, [*headers[1:], len(rows)], strict=True):
        _read_table(rows[start:stop], groups, skipped)
    if not groups:
        raise refusal("snpe_bench measured only memory; add `timing` to its Measurements")
    warnings = [
        Notice(
            code="averaged_runs",
            message="a run of snpe_bench is a mean over its inputs, so its least and most are not single inferences",
        ),
        *left_out(skipped, "as not the time of a phase or a layer"),
    ]
    runs = [_run(name, group, settings.get("snpe sdk version"), warnings) for name, group in groups.items()]
    machine = {
        "name": settings.get("ro.product.model") or settings.get("devices"),
        "cpu": settings.get("ro.product.board"),
        "architecture": settings.get("ro.product.cpu.abi") or settings.get("architectures"),
        "os": f"Android API {level}" if (level := settings.get("ro.build.version.sdk")) else None,
    }
    return Reading("snpe_bench", runs, settings.get("model:name"), machine, warnings)


def _read_table(rows: Sequence[list[str]], groups: dict[str, _Group], skipped: list[str]) -> None:
    if len(rows) < 3:
        raise cut_off("snpe_bench's table")
    found = [(at, match) for at, cell in enumerate(rows[0]) if (match := _GROUP.fullmatch(cell))]
    # Columns count from the right of the label, as empty cells before it do not survive every editor.
    header = [cell for cell in folded(rows[1]) if cell]
    starts = [at for at, cell in enumerate(header) if cell.startswith("avg")]
    if (
        not found
        or len(starts) != len(found)
        or any(sum(cell.startswith(name) for cell in header) != len(found) for name in _COLUMNS)
    ):
        raise cut_off("the header of snpe_bench's table")
    for (_, match), start, stop in zip(found, starts, [*starts[1:], len(header)], strict=True):
        if match[2].lower() != "timing":
            skipped.append(f"the table {quote(match[0])}")
            continue
        group = groups.setdefault(match[1], _Group(int(match[3])))
        for row in rows[2:]:
            label, *cells = row[next(at for at, cell in enumerate(row) if cell) :]
            values = {
                name.split()[0]: cell
                for name, cell in zip(header[start:stop], cells[start:stop], strict=False)
                if cell
            }
            if not values:
                continue
            if label in group.rows and (snpe.phase_name(label) == snpe.TOTAL or _LAYER.fullmatch(label)):
                raise several(f"rows {quote(label)} for {quote(match[1])}, as two benchmarks would")
            if (
                label in group.rows
                or statistic_named(label)
                or not re.search(r"\d", " ".join(values.values()))
            ):
                skipped.append(f"the row {quote(label)} of {quote(match[1])}")
                continue
            if len(values) < stop - start or not values.keys() >= set(_COLUMNS):
                raise cut_off(f"the row {quote(label)}")
            group.rows[label] = {name: whole_number(values[name]) for name in _COLUMNS}
            group.devices[label] = snpe.device_in(values.get("runtime", ""))


def _run(name: str, group: _Group, version: str | None, warnings: list[Notice]) -> Run:
    """The `runtime` cell of a phase says CPU in every run, so the device is the group's."""
    device = snpe.device_in(name)
    layers = {label: match for label in group.rows if (match := _LAYER.fullmatch(label))}
    phases = {snpe.phase_name(label): row for label, row in group.rows.items() if label not in layers}
    total = phases.get(snpe.TOTAL, {})
    layers_sum = sum(group.rows[label]["avg"] for label in layers)
    # The header says microseconds throughout, but a DSP counts its layers in cycles, which outgrow the whole.
    in_cycles = device not in ("CPU", "GPU") and layers_sum > 1.5 * total.get("avg", 0)
    operators = [
        OperatorTime(
            index=int(match[1]),
            name=match[2],
            type=match[3],
            device=(ran_on := group.devices[label] or device),
            unit=Unit.CYCLES
            if in_cycles and (ran_on != "CPU" or set(group.devices.values()) == {"CPU"})
            else Unit.MICROSECONDS,
            mean=group.rows[label]["avg"],
            min=group.rows[label]["min"],
            max=group.rows[label]["max"],
        )
        for label, match in layers.items()
    ]
    return snpe.run_of(
        "snpe_bench",
        {name: row["avg"] for name, row in phases.items()},
        operators,
        warnings,
        is_shortened=False,
        label=name,
        device=device,
        runtime={"name": "snpe", "version": version},
        iterations=group.runs,
        **{f"{column}_ms": total[column] / 1000 for column in ("min", "max") if total},
    )
