import contextlib
import signal
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from app.cli import flags
from app.cli.artifacts import save_artifacts
from app.cli.connection import Server, Token, connect
from app.cli.jobfiles import collect
from app.cli.outcome import exit_code
from app.cli.progress import wait_with_progress
from app.cli.report import AsJson, Format, show
from benchd import BenchdError, Client, Job, Report
from benchd.parsing import read_pairs


def _job_field(help: str, metavar: str | None = None) -> Any:
    return typer.Option(help=help, metavar=metavar, rich_help_panel="Job fields (they override a job file)")


def run(
    files: Annotated[
        list[Path] | None,
        typer.Argument(exists=True, dir_okay=False, help="Models, or a .json job with its files."),
    ] = None,
    threads: Annotated[int | None, _job_field("CPU threads. Default: 1.")] = None,
    iterations: Annotated[int | None, _job_field("Measured runs. Default: at least 50 and 1 s.")] = None,
    warmup: Annotated[int | None, _job_field("Runs before those. Default: 5.")] = None,
    device: Annotated[str | None, _job_field("Default: CPU.")] = None,
    runtime: Annotated[str | None, _job_field("Default: the one for the model's format.")] = None,
    signature: Annotated[str | None, _job_field("Default: the model's main graph.")] = None,
    fill: Annotated[str | None, _job_field("zeros, ones or random.")] = None,
    seed: Annotated[int | None, _job_field("For random values.")] = None,
    shape: Annotated[
        list[str] | None, _job_field("An input's shape. Repeatable.", "INPUT=1,224,224,3")
    ] = None,
    dim: Annotated[list[str] | None, _job_field("An ONNX dimension. Repeatable.", "NAME=128")] = None,
    value: Annotated[list[str] | None, _job_field("One value throughout. Repeatable.", "INPUT=16000")] = None,
    text: Annotated[list[str] | None, _job_field("One string throughout. Repeatable.", "INPUT=hello")] = None,
    range: Annotated[list[str] | None, _job_field("Random values. Repeatable.", "INPUT=0,999")] = None,
    input: Annotated[
        list[str] | None, _job_field("A .npy, image or raw file. Repeatable.", "INPUT=FILE")
    ] = None,
    input_file: Annotated[str | None, _job_field("A .npz with arrays named as inputs.", "FILE")] = None,
    profiling_level: Annotated[str | None, _job_field("off, basic, moderate or detailed.")] = None,
    xnnpack: Annotated[bool | None, _job_field("Default: use it, unless it refuses the model.")] = None,
    delay_ms: Annotated[float | None, _job_field("A pause before each run.")] = None,
    rate_per_s: Annotated[float | None, _job_field("Runs to start each second.")] = None,
    reset_state: Annotated[bool | None, _job_field("Clear variable tensors before each run.")] = None,
    sweep: Annotated[
        list[str] | None, _job_field("Such as threads=1,2 or shape=1x64,1x128. Repeatable.", "FIELD=A,B")
    ] = None,
    batch_axis: Annotated[int | None, _job_field("The first input's axis of items.")] = None,
    budget: Annotated[list[str] | None, _job_field("Such as p95_ms=12. Repeatable.", "NAME=LIMIT")] = None,
    name: Annotated[str | None, _job_field("Default: the model's name.")] = None,
    tag: Annotated[list[str] | None, _job_field("Repeatable.", "KEY=VALUE")] = None,
    pool: Annotated[list[str] | None, _job_field("Repeat it for one job in each pool.")] = None,
    priority: Annotated[int | None, _job_field("1 (first) to 5.")] = None,
    timeout_s: Annotated[float | None, _job_field("The time limit of one attempt.")] = None,
    json: AsJson = False,
    format: Format = None,
    server: Server = None,
    token: Token = None,
) -> None:
    """Benchmark models, or run a job file, and print the report."""
    if not (files or sweep):
        raise typer.BadParameter("name a model or a job file", param_hint="FILES")
    fields = {
        "threads": threads,
        "iterations": iterations,
        "warmup": warmup,
        "device": device,
        "runtime": runtime,
        "signature": signature,
        "fill": fill,
        "seed": seed,
        "inputs": flags.inputs(
            {"shape": shape, "value": value, "text": text, "range": range, "input": input}
        ),
        "dimensions": read_pairs("--dim", dim or []),
        "input_file": input_file and flags.local_file("--input-file", input_file),
        "profiling_level": profiling_level,
        "xnnpack": xnnpack,
        "delay_ms": delay_ms,
        "rate_per_s": rate_per_s,
        "reset_state": reset_state,
        "sweep": flags.sweep(sweep),
        "batch_axis": batch_axis,
        "budgets": read_pairs("--budget", budget or []),
        "name": name,
        "tags": read_pairs("--tag", tag or []),
        "priority": priority,
        "timeout_s": timeout_s,
    }
    pools: Sequence[str | None] = pool or [None]
    local = [job for each in pools for job in collect(files or [], {**fields, "pool": each})]
    with connect(server, token) as client:
        reports = run_jobs(client, [job.uploaded(client) for job in local])
        for job, report in zip(local, reports, strict=True):
            save_artifacts(client, job, report)
        show(client, reports, "json" if json else format)
    raise typer.Exit(exit_code(reports))


def run_jobs(client: Client, jobs: Sequence[Job]) -> list[Report]:
    """Interrupting the command, as CI does to a superseded run, cancels the jobs that are left."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    submitted: list[Report] = []
    try:
        for job in jobs:
            submitted.append(client.submit(job))
        return [wait_with_progress(client, report) for report in submitted]
    except (KeyboardInterrupt, BenchdError):
        for report in submitted:
            with contextlib.suppress(BenchdError):
                client.cancel(report.id)
        raise
