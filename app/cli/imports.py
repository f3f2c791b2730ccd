from pathlib import Path
from typing import Annotated, Any

import typer

from app.cli import flags
from app.cli.jobfiles import LocalJob
from app.cli.run import run_and_show
from benchd import Kind, parse_job
from benchd.jobs import MODEL_SUFFIXES
from benchd.parsing import overridden, read_pairs

_Pairs = Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help="Repeatable.")]


@flags.taking("json", "format", "server", "token")
def import_files(
    files: Annotated[
        list[Path],
        typer.Argument(exists=True, dir_okay=False, help="Tools' output, or a recorder log with its models."),
    ],
    name: Annotated[str | None, typer.Option(help="Default: the model's name, or the file's.")] = None,
    pool: Annotated[str | None, typer.Option(help="Default: imports, or local with a model.")] = None,
    machine: Annotated[str | None, typer.Option(help="Where it was measured.")] = None,
    tag: _Pairs = None,
    budget: _Pairs = None,
    **given: Any,
) -> None:
    models = [path for path in files if path.name.lower().endswith(MODEL_SUFFIXES)]
    if len(models) == len(files):
        raise typer.BadParameter("these are all models; add the recorder's log, or use `benchd run`")
    fields = {
        "name": name,
        "pool": pool,
        "machine": machine,
        "tags": read_pairs("--tag", tag or []),
        "budgets": read_pairs("--budget", budget or []),
    }
    local = []
    for path in (each for each in files if each not in models):
        job = parse_job(
            overridden({"kind": Kind.IMPORT, "file": path.name, "models": list(map(str, models))}, fields)
        )
        local.append(LocalJob(job, dict(zip(job.refs(), [path, *models], strict=True))))
    run_and_show(local, given, runs_jobs=bool(models))
