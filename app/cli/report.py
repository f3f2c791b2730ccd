import contextlib
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from app.cli.connection import Server, Token, connect
from app.cli.outcome import complain, emit, exit_code, printable
from app.cli.progress import wait_with_progress
from app.cli.views import render, render_profile
from app.errors import ConflictError
from app.formats import EXPORTS
from app.formats.profile_views import Rows
from benchd import ApiError, Client, ImportResult, Kind, Level, Profile, Report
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


def report(
    id: Annotated[str, typer.Argument(help="The job's id, or a recorder's log to read with no server.")],
    profile: Annotated[bool, typer.Option("--profile", help="Print the whole profile instead.")] = False,
    run: Annotated[int | None, typer.Option(min=0, help="Whose profile, among several runs.")] = None,
    by: Annotated[
        Rows | None, typer.Option(case_sensitive=False, help="What the profile's CSV has a row for.")
    ] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Wait for the job to finish.")] = False,
    log: Annotated[bool, typer.Option("--log", help="Print the job's log instead.")] = False,
    json: AsJson = False,
    format: Format = None,
    server: Server = None,
    token: Token = None,
) -> None:
    """Print a job's report."""
    format = "json" if json else format
    if profile and format not in (None, "text", "json", "csv"):
        raise typer.BadParameter("a profile is text, json or csv", param_hint="--format")
    if Path(id).is_file():
        from app.cli.local_report import print_file

        return print_file(Path(id), format, profile=profile, run=run, by=by)
    if Path(id).suffix or Path(id).name != id:
        raise typer.BadParameter(f"there is no file {quote(id)}", param_hint="ID")
    with connect(server, token, runs_jobs=False) as client:
        found = client.report(id)
        if wait and not found.status.finished:
            if not server:
                complain("waiting for a `benchd serve` on this data directory to run the job")
            found = wait_with_progress(client, found)
        if log:
            emit(printable(client.log(id)))
        elif profile and found.kind != Kind.SCENARIO and format in (None, "text"):
            emit(render_profile(client.profile(id, run)))
        elif profile:
            emit(client.export_profile(id, "csv" if format == "csv" else "json", run=run, by=by))
        else:
            show(client, [found], format)
            tell_pages(client, [found], is_served=bool(server))
    raise typer.Exit(exit_code([found]))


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
    """On standard error, so that it spoils no format. A private server ends with the command."""
    for each in reports:
        page = client.page(each.id)
        if not is_served:
            page = f"{page.replace(client.url, DEFAULT_URL)} (while `benchd serve` runs)"
        print(f"Dashboard: {page}", file=sys.stderr)


def show(client: Client, reports: Sequence[Report], format: str | None) -> None:
    if format in (None, "text"):
        emit("".join(render(each, _profiles(client, each)) for each in reports))
    elif format == ReportFormat.JSON:
        texts = [client.export(each.id, format).rstrip("\n") for each in reports]
        emit((f"[{','.join(texts)}]" if len(texts) > 1 else texts[0]) + "\n")
    else:
        try:
            emit(EXPORTS[ReportFormat(format)].write(reports))
        except ConflictError as error:
            if all(each.result for each in reports):
                raise
            complain(str(error))  # The exit code is still the job's.
