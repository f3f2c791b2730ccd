"""Other tools' files, in and out."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from app.formats import trackers
from app.formats.band_text import band_text
from app.formats.junit import junit
from app.formats.markdown import markdown
from app.formats.summary_csv import summary_csv
from benchd import Report
from benchd.reports import ReportFormat


class Export(NamedTuple):
    media_type: str
    write: Callable[[Sequence[Report]], str]
    """One document, for one report or for several."""


EXPORTS = {
    ReportFormat.MARKDOWN: Export("text/markdown", markdown),
    ReportFormat.CSV: Export("text/csv", summary_csv),
    ReportFormat.JUNIT: Export("application/xml", junit),
    ReportFormat.BENCHER: Export("application/json", trackers.bencher),
    ReportFormat.GITHUB_ACTION_BENCHMARK: Export("application/json", trackers.github_action_benchmark),
    ReportFormat.BAND: Export("text/plain", lambda reports: "\n".join(map(band_text, reports))),
}
"""The forms of a report besides its own JSON."""
