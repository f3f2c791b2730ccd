"""Other tools' files, in and out."""

from collections.abc import Callable
from typing import NamedTuple

from app.formats.band_text import band_text
from app.formats.summary_csv import summary_csv
from benchd import Report
from benchd.reports import ReportFormat


class Export(NamedTuple):
    media_type: str
    write: Callable[[Report], str]


EXPORTS = {
    ReportFormat.CSV: Export("text/csv", summary_csv),
    ReportFormat.BAND: Export("text/plain", band_text),
}
"""The forms of a report besides its own JSON."""
