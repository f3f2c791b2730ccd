from pathlib import Path
from typing import Annotated, Any

import typer

from app.cli import flags
from app.cli.jobfiles import as_fields, local_jobs
from app.cli.run import run_and_show
from benchd import Kind
from benchd.parsing import overridden, read_pairs

_ONLY_FOR_RUN = {
    *("iterations", "warmup", "timeout_s", "profiling_level", "sweep", "simulate"),
    *("seed", "text", "range", "input_file", "batch_axis"),
    *("xnnpack", "delay_ms", "rate_per_s", "reset_state", "io"),
}
_Settings = Annotated[
    list[str] | None, typer.Option(metavar="FIELD=VALUE", help="For that side alone, such as threads=2.")
]


@flags.taking(*(name for name in flags.FLAGS if name not in _ONLY_FOR_RUN))
def compare(
    models: Annotated[list[Path], typer.Argument(exists=True, dir_okay=False, metavar="[BASE] CANDIDATE")],
    baseline_latest: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="For BASE: the latest job of this name with these tags."),
    ] = None,
    baseline_report: Annotated[
        str | None, typer.Option(metavar="ID", help="For BASE: that report's model.")
    ] = None,
    allow_missing_baseline: Annotated[
        bool, typer.Option("--allow-missing-baseline", help="Pass if there is none.")
    ] = False,
    threshold_pct: Annotated[
        float | None, typer.Option(help="The least slowdown that fails. Default: 2.")
    ] = None,
    thresholds_pct: Annotated[
        list[str] | None,
        typer.Option(metavar="FIGURE=PCT", help="The most growth of model_bytes, peak_rss_bytes or load_ms."),
    ] = None,
    no_inherit: Annotated[
        bool, typer.Option("--no-inherit", help="Do not take a stored baseline's settings and budgets.")
    ] = False,
    max_time_s: Annotated[float | None, typer.Option(help="Default: 60.")] = None,
    baseline_set: _Settings = None,
    candidate_set: _Settings = None,
    **given: Any,
) -> None:
    baselines: list[dict[str, Any]] = [{"model": str(path.absolute())} for path in models[:-1]]
    if baseline_latest:
        tags = read_pairs("--baseline-latest", baseline_latest)
        baselines.append({"latest": {"name": given["name"], "tags": tags}})
    baselines += [{"report": baseline_report}] if baseline_report is not None else []
    if len(baselines) != 1:
        raise typer.BadParameter(
            "give the candidate and one baseline: a file, --baseline-latest or --baseline-report"
        )
    document = {
        "kind": Kind.COMPARE,
        "baseline": baselines[0],
        "candidate": {"model": str(models[-1].absolute())},
        "allow_missing_baseline": allow_missing_baseline,
    }
    own = {
        "threshold_pct": threshold_pct,
        "thresholds_pct": read_pairs("--thresholds-pct", thresholds_pct or []),
        "inherit": False if no_inherit else None,
        "max_time_s": max_time_s,
        "baseline": read_pairs("--baseline-set", baseline_set or []),
        "candidate": read_pairs("--candidate-set", candidate_set or []),
    }
    documents = (
        overridden(overridden(document, as_fields(each, document)), own) for each in flags.job_fields(given)
    )
    run_and_show([job for each in documents for job in local_jobs(each, [], Path())], given)
