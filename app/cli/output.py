"""Prints reports, in the format that was asked for."""

import contextlib
import sys
from collections.abc import Callable, Sequence
from typing import Annotated

import typer

from app.cli.outcome import complain, emit
from app.cli.views import render, render_suite
from app.errors import ConflictError
from app.formats import EXPORTS
from app.formats.controls import escaped_json
from benchd import ApiError, Client, ImportResult, Level, Profile, Report, Suite
from benchd.client import DEFAULT_URL
from benchd.fields import quote, suggest
from benchd.reports import ReportFormat

_MOST_PROFILES = 8


def _known_format(written: str | None) -> str | None:
    known = ["text", *ReportFormat]
    if written and written.lower() not in known:
        raise typer.BadParameter(f"unknown format {quote(written)}; {suggest(written, known)}")
    return written and written.lower()


AsJson = Annotated[bool, typer.Option("--json", help="Print JSON: one report, or a list of several.")]
Format = Annotated[
    str | None, typer.Option(callback=_known_format, help=f"text (the default), {', '.join(ReportFormat)}.")
]


def emit_json(texts: Sequence[str]) -> None:
    """One object, or a list of several."""
    emit(escaped_json(f"[{','.join(texts)}]" if len(texts) > 1 else texts[0]) + "\n")


def _profiles(client: Client, report: Report) -> dict[int, Profile]:
    """Those worth printing with the report."""
    result, profiles = report.result, {}
    if isinstance(result, ImportResult):
        runs: Sequence[int] = range(len(result.runs))[-_MOST_PROFILES:]
    else:
        runs = (
            [getattr(result, "best", 0)]
            if result and getattr(report.job, "profiling_level", Level.OFF) != Level.OFF
            else []
        )
    for run in runs:
        with contextlib.suppress(ApiError):  # It has none.
            profiles[run] = client.profile(report.id, run)
    return profiles


def tell_pages(client: Client, reports: Sequence[Report], *, is_served: bool) -> None:
    for each in reports:
        _tell_page(client, client.page(each.id), is_served)


def _tell_page(client: Client, page: str, is_served: bool) -> None:
    """On standard error, so that it spoils no format. A private server ends with the command."""
    if not is_served:
        page = f"{page.replace(client.url, DEFAULT_URL)} (while `benchd serve` runs)"
    print(f"Dashboard: {page}", file=sys.stderr)


def show_suite(client: Client, suite: Suite, format: str | None, *, is_served: bool) -> None:
    if format in (None, "text"):
        emit(render_suite(suite))
    elif format == ReportFormat.JSON:
        emit_json([client.export_suite(suite.id, format).rstrip("\n")])
    else:
        emit_export(lambda: EXPORTS[ReportFormat(format)].of_suite(suite), suite.reports)
    _tell_page(client, client.page(suite.id, "suites"), is_served)


def show(client: Client, reports: Sequence[Report], format: str | None) -> None:
    if format in (None, "text"):
        emit("".join(render(each, _profiles(client, each)) for each in reports))
    elif format == ReportFormat.JSON:
        emit_json([client.export(each.id, format).rstrip("\n") for each in reports])
    else:
        emit_export(lambda: EXPORTS[ReportFormat(format)].write(reports), reports)


def emit_export(write: Callable[[], str], reports: Sequence[Report]) -> None:
    try:
        emit(write())
    except ConflictError as error:
        if all(each.result for each in reports):
            raise
        complain(str(error))  # The exit code is still the job's.
