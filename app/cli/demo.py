import contextlib
import sys
import tempfile
import threading
from pathlib import Path
from typing import Annotated, Any

import typer

from app.cli.connection import check_platform
from app.cli.outcome import exit_code
from app.cli.report import show
from app.cli.run import run_jobs
from app.cli.serve import DEFAULT_HOST, DEFAULT_PORT
from app.errors import SetupError
from benchd import Client, parse_job

JOBS: list[dict[str, Any]] = [
    {"model": "mobilenet_float.tflite", "fill": "random"},
    {"model": "mobilenet_int8.tflite", "fill": "random", "budgets": {"delegated_share": 0.5}},
    {
        "name": "two networks on a CPU and an emulated NPU",
        "models": [
            {"graph": "mobilenet_float.tflite", "period_ms": 20, "batch_size": 2, "slo_scale": 6},
            {"graph": "mobilenet_int8.tflite", "period_ms": 10, "batch_size": 2, "slo_scale": 6},
        ],
        "execution_mode": "periodic",
        "running_time_ms": 2000,
        "schedulers": ["heterogeneous_earliest_finish_time"],
        "workers": [{"device": "CPU"}, {"device": "NPU", "emulate": {"unsupported_ops": ["ADD"]}}],
        "profile_num_runs": 10,
        "verify_outputs": True,
    },
]


def demo(
    exit: Annotated[bool, typer.Option("--exit", help="Stop serving once the reports are printed.")] = False,
) -> None:
    """Serve, benchmark the built-in networks, and print their reports."""
    check_platform()
    from app.graph.networks import write_samples
    from app.server import listen, serve_in_background
    from app.settings import load_settings

    settings = load_settings().model_copy(update={"run_jobs": True})
    try:
        listener = listen(DEFAULT_HOST, DEFAULT_PORT)
    except SetupError:
        listener = listen(DEFAULT_HOST, 0)
    with (
        serve_in_background(settings, listener, private=exit) as started,
        Client(started.url, started.own_token) as client,
    ):
        with tempfile.TemporaryDirectory() as folder:
            for path in write_samples(Path(folder)):
                client.upload_model(path)
        reports = run_jobs(client, [parse_job({**job, "tags": {"demo": "true"}}) for job in JOBS])
        show(client, reports, "text")
        if exit:
            print(f"`benchd serve` serves these reports again, at http://{DEFAULT_HOST}:{DEFAULT_PORT}/")
        else:
            print(f"Serving on {started.url}/ until Ctrl-C. Try: curl {started.url}/reports/{reports[0].id}")
            sys.stdout.flush()
            with contextlib.suppress(KeyboardInterrupt):
                threading.Event().wait()
    raise typer.Exit(exit_code(reports))


def samples(folder: Annotated[Path, typer.Argument(file_okay=False)] = Path()) -> None:
    """Write the built-in networks to a folder."""
    from app.graph.networks import write_samples

    for path in write_samples(folder):
        print(path)
