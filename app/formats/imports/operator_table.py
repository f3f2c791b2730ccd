"""The operator table that TFLite's `benchmark_model` writes into its log or as CSV."""

import re
from collections.abc import Sequence

from app.formats.imports.reading import cut_off, refusal
from app.formats.imports.text import cells_of, delimiter_of, number
from benchd.fields import quote
from benchd.profile import OperatorTime, Unit

HEADER = re.compile(r"\W*node type\b", re.IGNORECASE)
_WHOLE_TABLE_PCT = 99.5


def operators_in(lines: Sequence[str], skipped: list[str]) -> list[OperatorTime]:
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
    header = next((at for at, line in enumerate(lines) if HEADER.match(line)), None)
    if header is None:
        if required:
            raise cut_off("the operator profile")
        return []
    columns, operators, total_pct, last_pct = lines[header].lower(), list[OperatorTime](), 0.0, 0.0
    delimiter = None if "[" in columns else delimiter_of(columns)
    leading = 3 if "start" in columns else 2
    for line in lines[header + 1 :]:
        if "=====" in line or HEADER.match(line):
            if not operators:
                return []
            break
        cells, joint = (cells_of(line, delimiter), ", ") if delimiter else (line.split(), " ")
        # A type may hold commas and spaces, so the cells are counted from the two percentages.
        places = range(leading + 1, len(cells) - 4)
        at = next((at for at in places if cells[at].endswith("%") and cells[at + 1].endswith("%")), None)
        if at is None:
            # In a log, a line without a percentage is another program's.
            if re.search(r"\d" if delimiter else r"\d%", line):
                skipped.append(quote(line))
        else:
            total_pct += number(cells[at].rstrip("% "))
            last_pct = number(cells[at + 1].rstrip("% "))
            time_us = 1000 * number(cells[at - 1]) * number(cells[at + 3])
            kind, name = joint.join(cells[: at - leading]), joint.join(cells[at + 4 :])
            operators.append(_operator(kind, name, time_us))
    else:
        if not delimiter:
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


def in_their_units(operators: list[OperatorTime], run_us: float, text: str) -> list[OperatorTime]:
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
