"""Prints a recorder's log, or any file that can be imported, with no server and no database."""

from datetime import UTC, datetime
from pathlib import Path

from app.cli.outcome import emit
from app.cli.views import render, render_profile
from app.errors import InvalidError
from app.formats import EXPORTS, imports, profile_views
from app.formats.controls import escaped_json
from app.formats.records import with_samples
from benchd import ImportJob, Kind, Report, Status
from benchd.reports import ReportFormat


def print_file(
    path: Path, format: str | None, *, profile: bool, run: int | None, by: profile_views.Rows | None
) -> None:
    imports.check_size(path.stat().st_size)
    reading, job = imports.read(path.read_bytes()), ImportJob(file=path.name)
    profiles = {at: each for at, each in reading.profiles().items() if run in (None, at)}
    if profile and not profiles:
        raise InvalidError("no_profile", f"{path} gives no such profile; leave out --profile or --run")
    if profile:
        chosen = max(reversed(profiles.values()), key=lambda each: len(each.operators))
        texts = {
            "json": lambda: escaped_json(chosen.model_dump_json()) + "\n",
            "csv": lambda: profile_views.as_csv(chosen, by),
        }
        return emit(texts[format]() if format in texts else render_profile(chosen))
    written_at = datetime.fromtimestamp(path.stat().st_mtime, UTC)
    report = Report(
        id="",
        status=Status.SUCCEEDED,
        progress=1,
        stage=None,
        kind=Kind.IMPORT,
        name=reading.name or path.name,
        pool=job.pool,
        tags={},
        created_at=written_at,
        started_at=None,
        finished_at=written_at,
        attempts=0,
        job=job,
        files=[],
        machine=reading.machine_in(job.pool, None),
        warnings=reading.warnings,
        error=None,
        budgets=[],
        passed=True,
        result=with_samples(reading.result(), reading.samples()) if format == "json" else reading.result(),
    )
    if format in (None, "text"):
        emit(render(report, profiles))
    else:
        emit(
            escaped_json(report.model_dump_json()) + "\n"
            if format == "json"
            else EXPORTS[ReportFormat(format)].write([report])
        )
