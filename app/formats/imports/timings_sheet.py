"""Plain timings as a column of a sheet. Each row is a measurement, is named in a warning, or is refused."""

import csv
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from app.errors import InvalidError
from app.formats.imports.reading import Reading, Run, left_out, refusal
from app.formats.imports.summary_rows import Summarised, statistic_mentioned, statistic_named
from app.formats.imports.text import NumberStyle, cells_of, delimiter_of, is_number
from app.wording import listing
from benchd import Notice
from benchd.fields import quote

_TIME, _LABEL = "iterationms", "label"
_PROMPT = re.compile(r"```\w*|(?:\d+\|)?(?![\d.])[^,;\t<]*[$#>%]")
"""Android's shell starts its prompt with the last exit status, as in `1|phone:/ $`."""
_MOST_SUMMARIES = 8
"""How many rows at a sheet's end are checked for a total that has no name."""


class _Row(NamedTuple):
    number: int
    """As a spreadsheet shows it."""
    cells: list[str]

    def cell(self, column: int | None) -> str:
        return self.cells[column] if column is not None and column < len(self.cells) else ""

    def __str__(self) -> str:
        content = " | ".join(filter(None, self.cells))
        return f"row {self.number} ({quote(content) if content else 'empty'})"


class _Mark(NamedTuple):
    """A cell that calls its row a summary."""

    column: int
    statistic: str
    is_whole_cell: bool


def _names(cells: Sequence[str]) -> list[str]:
    return [re.sub(r"[\W_]", "", cell.lower()) for cell in cells]


@dataclass(frozen=True)
class _Columns:
    names: list[str]
    time: int
    label: int | None

    @classmethod
    def of(cls, header: _Row) -> "_Columns":
        names = _names(header.cells)
        if _TIME not in names:
            raise refusal(f"{header} has a quote that does not close on its line; close it or remove it")
        if names.count(_TIME) > 1 or names.count(_LABEL) > 1:
            raise refusal(
                f"{header} names a column twice; put all times in one column, with a `label` column beside it"
            )
        return cls(names, names.index(_TIME), names.index(_LABEL) if _LABEL in names else None)

    def is_named(self, column: int) -> bool:
        return column < len(self.names) and bool(self.names[column])

    def time_in(self, row: _Row) -> str:
        return row.cell(self.time).removesuffix("ms").rstrip()

    def mark_in(self, row: _Row) -> _Mark | None:
        for column, cell in enumerate(row.cells):
            if column == self.time or not cell or cell.isdigit():
                continue
            if column > self.time and not self.is_named(column + 1) and is_number(row.cell(column + 1)):
                continue  # It names a figure beside the table, and not this row's time.
            if statistic := statistic_named(cell):
                return _Mark(column, statistic, is_whole_cell=True)
            is_remark = column > self.time and column != self.label
            if statistic := statistic_mentioned(cell, at_start=is_remark):
                return _Mark(column, statistic, is_whole_cell=False)
        return None


def _is_header(line: str) -> bool:
    is_json = '":' in line
    return "iteration" in line.lower() and not is_json and _TIME in _names(cells_of(line))


def _has_number(line: str) -> bool:
    return any(map(is_number, cells_of(line)))


def recognises(lines: Sequence[str]) -> bool:
    return any(map(_is_header, lines))


def _delimiter(lines: Sequence[str]) -> str:
    """Under a header of one name, only a remark shows it. Without one, a comma belongs to a number."""
    header = lines[0]
    if (delimiter := delimiter_of(header)) in header:
        return delimiter
    remarks = (re.match(r'(?:"[^"]*"|[\d.,]+?) *([;\t]|,(?! *\d))', line) for line in lines)
    return next((remark[1] for remark in remarks if remark), ";")


def _rows(lines: Sequence[str], first: int, delimiter: str) -> Iterator[_Row]:
    """A quoted cell may hold line ends. Only a quote that is never closed reaches the line that is added here."""
    ended = (f"{line}\n" for line in itertools.chain(lines, [""]))
    reader = csv.reader(ended, delimiter=delimiter, skipinitialspace=True)
    number = first
    try:
        for cells in reader:
            if cells and reader.line_num > len(lines):
                raise refusal(f"row {number} opens a quote that is never closed; close or remove it")
            yield _Row(number, [cell.strip() for cell in cells])
            number += 1
    except csv.Error as error:
        raise refusal(f"row {number} is not CSV ({error}); check its quotes") from None


def _check_cells(row: _Row, columns: _Columns, delimiter: str) -> None:
    """Unnamed cells are remarks, unless a stray delimiter or quote may have moved or hidden a time."""
    after = row.cells[columns.time + 1 :]
    is_long = len(row.cells) > len(columns.names)
    may_be_split = after and delimiter == "," and row.cells[columns.time].isdigit() and is_number(after[0])
    if (may_be_split and (is_long or not columns.is_named(columns.time + 1))) or (
        any(row.cells[len(columns.names) :]) and any(map(is_number, after))
    ):
        raise refusal(
            f"{row} has more cells than the header has names, so its time is unclear;"
            f" name each column, write decimals with a point, and quote a cell that holds {quote(delimiter)}"
        )
    for line in [line for cell in row.cells if "\n" in cell for line in cell.split("\n")[1:]]:
        if len(cells := line.split(delimiter)) >= len(columns.names) and is_number(cells[columns.time]):
            raise refusal(f"{row} has a quoted cell that holds what looks like more rows; check its quotes")


def _time(row: _Row, columns: _Columns, style: NumberStyle) -> float:
    if not (written := columns.time_in(row)):
        raise refusal(f"{row} has no time under `iteration_ms`; fill it in, or delete the row")
    try:
        return style.read(written)
    except InvalidError as error:
        raise refusal(f"row {row.number}: {error}") from None


def _summaries(rows: list[_Row], times: list[float], columns: _Columns) -> tuple[set[int], set[int]]:
    """The positions of the summary rows, and of the measurements that only have such a name.

    An operator or a power mode can be called `mean` or `max` too, so the row's figure must agree with its name.
    """
    marks = {at: mark for at, row in enumerate(rows) if (mark := columns.mark_in(row))}
    if not marks:
        return set(), set()
    labelled, above, agreeing = defaultdict[str, list[float]](list), list[float](), set[int]()
    for at in (at for at in range(len(rows)) if at not in marks):
        labelled[rows[at].cell(columns.label)].append(times[at])
    whole = Summarised([time for each in labelled.values() for time in each])
    runs = {label: Summarised(each) for label, each in labelled.items()}
    for is_marked, block in itertools.groupby(range(len(rows)), marks.__contains__):
        if not is_marked:
            above = [times[at] for at in block]
            continue
        group = Summarised(above)
        for at in block:
            scopes = group, runs.get(rows[at].cell(columns.label), whole), whole
            if any(scope.has(marks[at].statistic, times[at], columns.time_in(rows[at])) for scope in scopes):
                agreeing.add(at)
    names = {at: (mark.column, rows[at].cell(mark.column).lower()) for at, mark in marks.items()}
    counts, last_plain = Counter(names.values()), max(set(range(len(rows))) - marks.keys(), default=-1)
    summaries, only_named = set[int](), set[int]()
    for at, mark in marks.items():
        # Before the time, `Total` may stand under each group. Elsewhere a name that recurs is a run or a setting.
        describes_row = mark.column == columns.label or mark.column > columns.time
        if names[at] in (names.get(at - 1), names.get(at + 1)) or (describes_row and counts[names[at]] > 1):
            if mark.is_whole_cell:
                only_named.add(at)
        elif at in agreeing:
            summaries.add(at)
        elif mark.is_whole_cell and not describes_row and at > last_plain:
            raise refusal(
                f"{rows[at]} is named like a summary, but is not the {mark.statistic} of the other rows;"
                " delete the row, or give it another name if it is a measurement"
            )
        elif mark.is_whole_cell or not describes_row:
            only_named.add(at)
    return summaries, only_named


def _unnamed_summaries(rows: list[_Row], times: list[float], columns: _Columns) -> Iterator[_Row]:
    """Those that may be one, with no name or with a name in another language."""
    is_numbered = columns.time > 0 and columns.label != 0 and rows[0].cell(0).isdigit()
    for at in range(max(len(rows) - _MOST_SUMMARIES, 2), len(rows)):
        is_sum = at > 2 and times[at] > 0 and abs(times[at] - sum(times[:at])) <= 1e-4 * times[at]
        if is_sum or (is_numbered and not rows[at].cell(0).isdigit()):
            yield rows[at]


def _is_remark(row: _Row, columns: _Columns, delimiter: str) -> bool:
    """A shell prompt, or a summary row without a figure."""
    if (time := columns.time_in(row))[:1].isdigit() and "|" not in time:
        return False
    if _PROMPT.fullmatch(delimiter.join(row.cells)):
        return True
    return not re.search(r"\d", time) and any(map(statistic_named, row.cells))


def _sorted_out(
    below: list[_Row], header: _Row, columns: _Columns, delimiter: str
) -> tuple[list[_Row], list[_Row]]:
    """The rows that must hold a time, and those that are left out with a warning."""
    rows, skipped = list[_Row](), list[_Row]()
    last = next((row.number for row in reversed(below) if is_number(columns.time_in(row))), 0)
    for row in below:
        if not any(row.cells):
            if len(columns.names) == 1 and row.number < last:  # With one column, it is an empty cell too.
                skipped.append(row)
        elif row.cells == header.cells:
            continue
        elif _is_remark(row, columns, delimiter):
            skipped.append(row)
        elif (
            len(columns.names) == 1
            and skipped
            and skipped[-1].number == row.number - 1
            and statistic_named(skipped[-1].cell(0))
        ):
            raise refusal(
                f"{row} stands under {skipped[-1]}, so it may be a summary; delete one or both rows"
            )
        else:
            _check_cells(row, columns, delimiter)
            rows.append(row)
    return rows, skipped


def read(lines: Sequence[str]) -> Reading:
    """A `label` column, as in a sweep's samples, tells runs apart."""
    headers = [at for at, line in enumerate(lines) if _is_header(line)]
    # A title such as `Iteration (ms)` may stand above the real header.
    start = next((at for at in headers if "iteration_ms" in lines[at].lower()), headers[0])
    if any(map(_has_number, lines[headers[0] + 1 : start])):
        start = headers[0]
    delimiter = _delimiter(lines[start:])
    header, *below = _rows(lines[start:], start + 1, delimiter)
    columns = _Columns.of(header)
    rows, skipped = _sorted_out(below, header, columns, delimiter)
    above = (_Row(at + 1, cells_of(line, delimiter)) for at, line in enumerate(lines[:start]))
    skipped += [row for row in above if is_number(columns.time_in(row))]
    if not rows:
        raise refusal("the column `iteration_ms` is empty; add the timings")
    style = NumberStyle.of(
        map(columns.time_in, rows), has_semicolons=delimiter == ";" and ";" in lines[start]
    )
    times = [_time(row, columns, style) for row in rows]
    summaries, only_named = _summaries(rows, times, columns)
    skipped += [rows[at] for at in summaries]
    doubtful = [rows[at] for at in sorted(only_named)]
    kept = [at for at in range(len(rows)) if at not in summaries]
    rows, times = [rows[at] for at in kept], [times[at] for at in kept]
    doubtful += _unnamed_summaries(rows, times, columns)
    runs = defaultdict[str, list[float]](list)
    for row, time in zip(rows, times, strict=True):
        runs[row.cell(columns.label)].append(time)
    warnings = left_out([str(row) for row in sorted(skipped)], "as not measurements")
    if doubtful:
        message = (
            f"counted as measurements, but may be summaries: {listing([str(row) for row in doubtful])};"
            " if they are, delete them and import the file again"
        )
        warnings.append(Notice(code="doubtful_rows", message=message))
    return Reading(
        "timings", [Run.of_samples(each, label=label) for label, each in runs.items()], warnings=warnings
    )
