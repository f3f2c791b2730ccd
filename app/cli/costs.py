from pathlib import Path
from typing import Annotated

import typer

from app.cli import flags
from app.cli.connection import Serial, Server, Ssh, Token, address_of, connect
from app.cli.jobfiles import LocalJob
from app.cli.outcome import emit
from app.cli.output import AsJson, emit_json
from app.cli.run import run_and_show
from app.cli.views import MOST_OPERATORS, as_text, prediction
from benchd import Kind, parse_job
from benchd.jobs import HASH_PREFIX


def calibrate(
    context: typer.Context,
    models: Annotated[
        list[Path] | None,
        typer.Argument(exists=True, dir_okay=False, help="Default: a built-in grid of operators."),
    ] = None,
    threads: flags.Threads = None,
    device: flags.Device = None,
    runtime: flags.Runtime = None,
    fill: flags.Fill = None,
    dim: flags.Dimension = None,
    tag: flags.Tag = None,
    pool: flags.Pool = None,
    priority: flags.Priority = None,
    timeout_s: Annotated[float | None, flags.job_field("The time limit of one attempt.")] = None,
    json: AsJson = False,
    server: Server = None,
    token: Token = None,
    adb: Serial = None,
    ssh: Ssh = None,
) -> None:
    paths = models or []
    own = {"kind": Kind.CALIBRATE, "models": list(map(str, paths))}
    jobs = [parse_job(fields | own) for fields in flags.job_fields(context.params)]
    local = [LocalJob(job, dict(zip(job.refs(), paths, strict=True))) for job in jobs]
    run_and_show(local, server, token, "json" if json else None, address=address_of(adb, ssh))


def predict(
    context: typer.Context,
    models: Annotated[list[Path], typer.Argument(exists=True, dir_okay=False)],
    threads: flags.Threads = None,
    device: flags.Device = None,
    runtime: flags.Runtime = None,
    signature: flags.Signature = None,
    shape: flags.Shape = None,
    value: flags.Value = None,
    dim: flags.Dimension = None,
    pool: flags.Pool = None,
    operators: Annotated[bool, typer.Option("--operators", help="List all, not only the heaviest.")] = False,
    json: Annotated[
        bool, typer.Option("--json", help="Print JSON: one prediction, or a list of several.")
    ] = False,
    server: Server = None,
    token: Token = None,
    adb: Annotated[str | None, typer.Option(metavar="SERIAL", help="Use this phone's pool.")] = None,
    ssh: Annotated[str | None, typer.Option(metavar="HOST", help="Use this board's pool.")] = None,
) -> None:
    with connect(server, token, runs_jobs=False) as client:
        predictions = [
            client.predict(fields | {"model": HASH_PREFIX + client.upload_model(path).sha256})
            for path in models
            for fields in flags.job_fields(context.params)
        ]
    if json:
        emit_json([each.model_dump_json() for each in predictions])
    else:
        most = None if operators else MOST_OPERATORS
        emit("".join(as_text(prediction.view(each, most)) for each in predictions))
