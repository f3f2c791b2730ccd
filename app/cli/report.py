from collections.abc import Sequence
from typing import Annotated

import typer

from app.cli.connection import Server, Token, connect
from app.cli.outcome import complain, emit, exit_code, printable
from app.cli.progress import wait_with_progress
from app.cli.views import render
from benchd import Client, Report
from benchd.fields import quote, suggest
from benchd.reports import ReportFormat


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
    id: Annotated[str, typer.Argument(help="The job's id.")],
    wait: Annotated[bool, typer.Option("--wait", help="Wait for the job to finish.")] = False,
    log: Annotated[bool, typer.Option("--log", help="Print the job's log instead.")] = False,
    json: AsJson = False,
    format: Format = None,
    server: Server = None,
    token: Token = None,
) -> None:
    """Print a job's report."""
    with connect(server, token, runs_jobs=False) as client:
        found = client.report(id)
        if wait and not found.status.finished:
            if not server:
                complain("waiting for a `benchd serve` on this data directory to run the job")
            found = wait_with_progress(client, found)
        if log:
            emit(printable(client.log(id)))
        else:
            show(client, [found], "json" if json else format)
    raise typer.Exit(exit_code([found]))


def show(client: Client, reports: Sequence[Report], format: str | None) -> None:
    if format in (None, "text"):
        emit("".join(map(render, reports)))
    else:
        texts = [client.export(each.id, str(format)).rstrip("\n") for each in reports]
        emit((f"[{','.join(texts)}]" if format == "json" and len(texts) > 1 else "\n".join(texts)) + "\n")
