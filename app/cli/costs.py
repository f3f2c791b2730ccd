from pathlib import Path
from typing import Annotated, Any

import typer

from app.cli import flags
from app.cli.connection import Server, Token, connect
from app.cli.jobfiles import LocalJob
from app.cli.outcome import emit
from app.cli.output import emit_json
from app.cli.run import run_and_show
from app.cli.views import MOST_OPERATORS, as_text, prediction
from benchd import Kind, parse_job
from benchd.jobs import HASH_PREFIX


@flags.taking(
    *("threads", "device", "runtime", "fill", "dim", "tag", "pool", "priority", "timeout_s"),
    *("json", "server", "token", "adb", "ssh"),
)
def calibrate(
    models: Annotated[
        list[Path] | None,
        typer.Argument(exists=True, dir_okay=False, help="Default: a built-in grid of operators."),
    ] = None,
    **given: Any,
) -> None:
    paths = models or []
    own = {"kind": Kind.CALIBRATE, "models": list(map(str, paths))}
    jobs = [parse_job(fields | own) for fields in flags.job_fields(given)]
    local = [LocalJob(job, dict(zip(job.refs(), paths, strict=True))) for job in jobs]
    run_and_show(local, given)


@flags.taking("threads", "device", "runtime", "signature", "shape", "value", "dim", "pool")
def predict(
    models: Annotated[list[Path], typer.Argument(exists=True, dir_okay=False)],
    operators: Annotated[bool, typer.Option("--operators", help="List all, not only the heaviest.")] = False,
    json: Annotated[
        bool, typer.Option("--json", help="Print JSON: one prediction, or a list of several.")
    ] = False,
    server: Server = None,
    token: Token = None,
    adb: Annotated[str | None, typer.Option(metavar="SERIAL", help="Use this phone's pool.")] = None,
    ssh: Annotated[str | None, typer.Option(metavar="HOST", help="Use this board's pool.")] = None,
    **given: Any,
) -> None:
    with connect(server, token, runs_jobs=False) as client:
        predictions = [
            client.predict(fields | {"model": HASH_PREFIX + client.upload_model(path).sha256})
            for path in models
            for fields in flags.job_fields(given | {"adb": adb, "ssh": ssh})
        ]
    if json:
        emit_json([each.model_dump_json() for each in predictions])
    else:
        most = None if operators else MOST_OPERATORS
        emit("".join(as_text(prediction.view(each, most)) for each in predictions))
