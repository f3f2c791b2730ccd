"""Tools' output as people save it: behind a logger's prefixes, or through a spreadsheet."""

import csv
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from app.formats.imports.reading import refusal
from benchd.fields import quote

_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_PREFIX = re.compile(
    r"""
    (?:(?:[^\t]{1,200}\t){0,2}\[?\d{4}-\d\d-\d\dT[\d:.]+Z\]?\ )?  # a CI log's time
    (?:\ {0,8}(?:(?:\d{4}-)?\d\d-\d\d\ [\d:.]+:?\ +)?
       (?:(?:\d+[ -]+\d+\ +)?[VDIWEF]\ [\w.-]{1,40}\ *:\ ?  # logcat
         |\d+-\d+\ +\S{1,40}\ +\S{1,80}\ +[VDIWEF]\ \ ?  # Android Studio
         |(?:\d+-\d+/\S{1,200}\ )?[VDIWEF]/[\w.-]{1,40}\ *(?:\(\ *\d+\))?:\ ?  # logcat's brief and time formats
         |[IWEF](?:\d{4}\ [\d:.]+\ +\d+)?\ \S{1,200}:\d+\]\ ?))?  # TensorFlow's logger
    (?:(?:INFO|WARN|WARNING|VERBOSE):\ ?(?:\[\S{1,200}:\d+\]\ ?)?)?
    """,
    re.VERBOSE,
)
_GROUPED = re.compile(r"\d{1,3}(?:([., \u00a0\u202f'])\d{3})(?:\1\d{3})*")


def plain_lines(text: str) -> list[str]:
    """Without the empty ones."""
    lines = (_PREFIX.sub("", _COLOUR.sub("", line), count=1).strip() for line in re.split(r"[\r\n]+", text))
    return [line for line in lines if line.strip(',;\t" ')]


@dataclass(frozen=True)
class Sheet:
    delimiter: str

    @classmethod
    def of(cls, header: str) -> "Sheet":
        return cls(max(",;\t", key=header.count))

    def cells(self, line: str) -> list[str]:
        """Without the empty ones at its end, with which a spreadsheet pads a short row."""
        try:
            cells = [
                cell.strip()
                for cell in next(csv.reader([line], delimiter=self.delimiter, skipinitialspace=True))
            ]
        except csv.Error as error:
            raise refusal(f"the row {quote(line)} is not CSV ({error}); save the file again") from None
        while cells and not cells[-1]:
            cells.pop()
        return cells


def number(text: str) -> float:
    """With a decimal point or comma."""
    try:
        value = float(text.replace(",", "."))
    except ValueError:
        value = math.nan
    if not 0 <= value <= 1e18:
        raise refusal(
            f"{quote(text)} stands where a time or a count belongs; save the tool's output again, unedited"
        )
    return value


def whole_number(text: str) -> float:
    """One that the tool writes without decimals, and a spreadsheet may have grouped."""
    if not (grouped := _GROUPED.fullmatch(text)):
        return number(text)
    if grouped[1] in ".," and text.count(grouped[1]) == 1:
        raise refusal(
            f"{quote(text)} could be a decimal or have a thousands separator; save the sheet without separators"
        )
    return number(text.replace(grouped[1], ""))


def folded(cells: Sequence[str]) -> list[str]:
    return [" ".join(cell.lower().split()) for cell in cells]
