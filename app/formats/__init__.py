"""Other tools' files, in and out."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from app.errors import ConflictError
from app.formats import trackers
from app.formats.band_text import band_text
from app.formats.html import markup, pages
from app.formats.junit import junit, suite_junit
from app.formats.markdown import markdown
from app.formats.suite_markdown import suite_markdown
from app.formats.summary_csv import suite_csv, summary_csv
from benchd import Report
from benchd.fields import quote
from benchd.reports import ReportFormat
from benchd.suites import Suite


class Export(NamedTuple):
    media_type: str
    write: Callable[[Sequence[Report]], str]
    """One document, for one report or for several."""
    write_suite: Callable[[Suite], str] | None = None
    """For a format that shows a suite as more than its reports."""
    headers: Mapping[str, str] | None = None

    def of_suite(self, suite: Suite) -> str:
        if self.write_suite:
            return self.write_suite(suite)
        for name, _ in suite.deleted():  # The others alone would look like a whole run.
            raise ConflictError(
                "no_result", f"format: it needs every result, and the report of {quote(name)} was deleted"
            )
        return self.write(suite.worst_first())


EXPORTS = {
    ReportFormat.MARKDOWN: Export("text/markdown", markdown, suite_markdown),
    ReportFormat.HTML: Export("text/html", pages.reports_html, pages.suite_html, markup.HEADERS),
    ReportFormat.CSV: Export("text/csv", summary_csv, suite_csv),
    ReportFormat.JUNIT: Export("application/xml", junit, suite_junit),
    ReportFormat.BENCHER: Export("application/json", trackers.bencher),
    ReportFormat.GITHUB_ACTION_BENCHMARK: Export("application/json", trackers.github_action_benchmark),
    ReportFormat.BAND: Export("text/plain", lambda reports: "\n".join(map(band_text, reports))),
}
"""The forms of a report besides its own JSON."""
