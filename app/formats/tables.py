"""Raw samples as CSV."""

import csv
import io
from collections.abc import Iterable, Sequence


def csv_rows(rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows([_as_cell(value) for value in row] for row in rows)
    return text.getvalue()


def _as_cell(value: object) -> object:
    """A spreadsheet would run a user's text that starts like a formula."""
    return (
        f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value
    )
