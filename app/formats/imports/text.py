"""Tools' output as people save it: behind a logger's prefixes, or through a spreadsheet."""

import csv
import itertools
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from app.errors import InvalidError
from app.formats.imports.reading import refusal
from benchd.fields import quote

NUMBER = r"(\d[\d.]*(?:e[+-]?\d+)?)"
_QUOTED = re.compile(r" {0,4}(?:>(?: |$|(?=[>A-Za-z=])))+")
_FENCE = re.compile(r"\s*```+\w*\s*")
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_PREFIX = re.compile(
    r"""
    (?:(?:[^\t]{1,200}\t){0,2}\[?\d{4}-\d\d-\d\dT[\d:.]+Z\]?\ )?  # a CI log's time
    (?:\ {0,8}(?:(?:\d{4}-)?\d\d-\d\d\ [\d:.]+:?\ +)?
       (?:(?:\d+[ -]+\d+\ +)?[VDIWEF]\ [\w.-]{1,40}\ *:\ ?  # logcat
         |\d+-\d+\ +\S{1,40}\ +\S{1,80}\ +[VDIWEF]\ \ ?  # Android Studio
         |(?:\d+-\d+/\S{1,200}\ )?[VDIWEF]/[\w.-]{1,40}\ *(?:\(\ *\d+\))?:\ ?  # logcat's brief and time formats
         |(?:INFO|WARNING|DEBUG)\ [\w.]{1,80}:\ ?  # Python's logger
         |[IWEF](?:\d{4}\ [\d:.]+\ +\d+)?\ \S{1,200}:\d+\]\ ?))?  # TensorFlow's logger
    (?:(?:INFO|WARN|WARNING|VERBOSE):\ ?(?:\[\S{1,200}:\d+\]\ ?)?)?
    """,
    re.VERBOSE,
)
_GROUPED = re.compile(r"\d{1,3}(?:([., \u00a0\u202f'])\d{3})(?:\1\d{3})*")
_GROUPED_DECIMAL = re.compile(
    r"[1-9]\d{0,2}(?P<group>[., \u00a0\u202f'\u2019])\d{3}(?:(?P=group)\d{3})*(?:(?!(?P=group))[.,]\d+)?"
)
_AMBIGUOUS = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")


def all_lines(text: str) -> list[str]:
    """Without a logger's prefixes. Empty lines and leading tabs stay, as they give a cell its row and column."""
    lines = _unquoted(re.split(r"\r{0,2}\n|\r", text.replace("\u00a0", " ")))
    return [
        "" if _FENCE.fullmatch(line) else _PREFIX.sub("", _COLOUR.sub("", line), count=1) for line in lines
    ]


def _unquoted(lines: Iterable[str]) -> Iterator[str]:
    """As they were before a mail or an issue quoted them. Cells such as `> 100` hold no word, and are no quotation."""
    for is_marked, group in itertools.groupby(lines, lambda line: bool(_QUOTED.match(line))):
        block = list(group)
        if is_marked and any(re.search("[A-Za-z]{4}", line) for line in block):
            block = [_QUOTED.sub("", line, count=1) for line in block]
        yield from block


def stages(*patterns: str) -> list[re.Pattern[str]]:
    """For the starts of lines that a tool prints in this order, in any letter case."""
    return [re.compile(pattern, re.IGNORECASE) for pattern in patterns]


def stage_of(line: str, known: Sequence[re.Pattern[str]]) -> int | None:
    return next((stage for stage, pattern in enumerate(known) if pattern.match(line)), None)


def find(pattern: str, text: str) -> str | None:
    """The pattern's first group, on any line and in any letter case."""
    return found[1] if (found := re.search(pattern, text, re.IGNORECASE | re.MULTILINE)) else None


def filled(lines: Iterable[str]) -> list[str]:
    return [line for line in map(str.strip, lines) if line.strip(',;\t" ')]


def plain_lines(text: str) -> list[str]:
    return filled(all_lines(text))


def delimiter_of(header: str) -> str:
    return max(",;\t", key=header.count)


def cells_of(line: str, delimiter: str | None = None) -> list[str]:
    """Without the empty ones at its end, with which a spreadsheet pads a short row. A header needs no `delimiter`."""
    try:
        row = next(csv.reader([line], delimiter=delimiter or delimiter_of(line), skipinitialspace=True))
    except csv.Error as error:
        raise refusal(f"the row {quote(line)} is not CSV ({error}); save the file again") from None
    cells = [cell.strip() for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _group_mark(text: str) -> str | None:
    """Its thousands separator, if that can be nothing else."""
    grouped = _GROUPED_DECIMAL.fullmatch(text)
    return grouped["group"] if grouped and not _AMBIGUOUS.fullmatch(text) else None


def _value(text: str) -> float:
    if mark := _group_mark(text):
        text = text.replace(mark, "")
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return math.nan


def is_number(text: str) -> bool:
    return math.isfinite(_value(text))


def number(text: str) -> float:
    """With a decimal point or comma, as in 1.5, 1,5, 1,250.25 and 1.250,25."""
    if not 0 <= (value := _value(text)) <= 1e18:
        raise refusal(
            f"{quote(text)} stands where a time or a count belongs; correct it, or save the tool's output again"
        )
    return value


def _ambiguous(text: str) -> InvalidError:
    return refusal(
        f"{quote(text)} could be a decimal or have a thousands separator; save the sheet without separators"
    )


@dataclass(frozen=True)
class NumberStyle:
    """What the points and commas of one column mean. It decides whether 1,250 is 1250 or 1.25."""

    decimal_marks: set[str]
    group_marks: set[str]

    @classmethod
    def of(cls, column: Iterable[str], *, has_semicolons: bool) -> "NumberStyle":
        decimal, group, has_hundreds = set[str](), set[str](), False
        for text in column:
            if text.isdigit():
                has_hundreds |= len(text) == 3
            elif not _AMBIGUOUS.fullmatch(text):
                group_mark = _group_mark(text)
                for mark in ".,":
                    if mark in text:
                        (group if mark == group_mark else decimal).add(mark)
        if decimal or group:
            return cls(decimal, group)
        if not has_semicolons:
            return cls({"."}, group)
        # Such a sheet may come from any country. Beside 987, both 1.250 and 1,250 may well be 1250.
        return cls(set() if has_hundreds else {".", ","}, group)

    def read(self, text: str) -> float:
        if not (found := _AMBIGUOUS.fullmatch(text)) or found[1] in self.decimal_marks - self.group_marks:
            return number(text)
        if found[1] in self.group_marks - self.decimal_marks:
            return number(text.replace(found[1], ""))
        raise _ambiguous(text)


def whole_number(text: str) -> float:
    """One that the tool writes without decimals, and a spreadsheet may have grouped."""
    if not (grouped := _GROUPED.fullmatch(text)):
        return number(text)
    if grouped[1] in ".," and text.count(grouped[1]) == 1:
        raise _ambiguous(text)
    return number(text.replace(grouped[1], ""))


def folded(cells: Sequence[str]) -> list[str]:
    return [" ".join(cell.lower().split()) for cell in cells]
