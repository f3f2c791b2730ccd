import contextlib
import signal
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from app.cli import flags
from app.cli.artifacts import save_artifacts
from app.cli.connection import address_of, connect
from app.cli.ids import with_whole_ids
from app.cli.jobfiles import LocalJob, collect
from app.cli.outcome import exit_code
from app.cli.output import show, tell_pages
from app.cli.progress import wait_with_progress
from benchd import BenchdError, Client, Job, Report, ScenarioJob


@flags.taking(*flags.FLAGS)
def run(
    files: Annotated[
        list[Path] | None,
        typer.Argument(exists=True, help="Models, or a .json job with its files."),
    ] = None,
    **given: Any,
) -> None:
    if not (files or given["sweep"]):
        raise typer.BadParameter("name a model or a job file", param_hint="FILES")
    run_and_show([job for fields in flags.job_fields(given) for job in collect(files or [], fields)], given)


def run_and_show(local: Sequence[LocalJob], given: Mapping[str, Any], *, runs_jobs: bool = True) -> None:
    """`given` has the command's flags, which say where to run and how to print."""
    server, token, address = given["server"], given["token"], address_of(given.get("adb"), given.get("ssh"))
    simulates = all(isinstance(each.job, ScenarioJob) and each.job.simulate for each in local)
    with connect(server, token, runs_jobs=runs_jobs, address=address, only_simulates=simulates) as client:
        reports = run_jobs(client, [with_whole_ids(client, job.uploaded(client)) for job in local])
        for job, report in zip(local, reports, strict=True):
            save_artifacts(client, job, report)
        show(client, reports, "json" if given["json"] else given.get("format"))
        tell_pages(client, reports, is_served=bool(server))
    raise typer.Exit(exit_code(reports))


def run_jobs(client: Client, jobs: Sequence[Job]) -> list[Report]:
    return follow(client, (client.submit(job) for job in jobs))


def follow(client: Client, submissions: Iterable[Report]) -> list[Report]:
    """Interrupting the command, as CI does to a superseded run, cancels the jobs that are left."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    submitted: list[Report] = []
    try:
        for report in submissions:
            submitted.append(report)
        return [wait_with_progress(client, report) for report in submitted]
    except (KeyboardInterrupt, BenchdError):
        for report in submitted:
            with contextlib.suppress(BenchdError):
                client.cancel(report.id)
        raise
