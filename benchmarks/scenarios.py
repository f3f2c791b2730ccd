"""How true a scenario's timetable is, how overload shows, and how its costs grow."""

import contextlib
import sqlite3
import statistics
import tempfile
from pathlib import Path
from typing import Any

from app.models.tflite.networks import conv_chain
from benchd import Client, ScenarioResult
from benchmarks.harness import model, print_ratio, scenario, server

RETINAFACE, SMALL = "retinaface_mbv2_quant_160.tflite", "small.tflite"
HEFT = "heterogeneous_earliest_finish_time"
TWO_CPUS: dict[str, Any] = {
    "workers": [{"device": "CPU"}] * 2,
    "default_workers": False,
    "profile_num_runs": 20,
}


def periodic(client: Client, seconds: float, **entry: Any) -> ScenarioResult:
    job = {"execution_mode": "periodic", "running_time_ms": seconds * 1000, "schedulers": [HEFT], **TWO_CPUS}
    return scenario(client, models=[{"graph": RETINAFACE, **entry}], **job)


def stream(client: Client, graph: str, batch_size: int, scheduler: str = HEFT, **keys: Any) -> ScenarioResult:
    job = {"execution_mode": "stream", "running_time_ms": 500, "schedulers": [scheduler], **TWO_CPUS, **keys}
    return scenario(client, models=[{"graph": graph, "batch_size": batch_size}], **job)


def timetable(client: Client) -> None:
    result = periodic(client, 5, period_ms=10)
    late = result.planner.release_lateness
    print(
        f"10 ms for 5 s: {result.models[0].requests} requests (target 500 +- 1); late by {late.p50_ms:.3f} ms in the"
        f" median (target under 0.3), {late.p99_ms:.3f} at p99"
    )


def overload(client: Client) -> None:
    capacity = statistics.median(stream(client, RETINAFACE, 16).throughput_requests_per_s for _ in range(5))
    for load in (0.5, 2):
        for slo_us in (20_000, None):
            (got,) = periodic(client, 5, period_ms=1000 / (load * capacity), slo_us=slo_us).models
            met = "no SLO" if got.slo_satisfaction is None else f"{got.slo_satisfaction:.1%} within 20 ms"
            print(
                f"{load} times a capacity of {capacity:.0f}/s: p50 {got.latency.p50_ms:.1f} ms,"
                f" {got.dropped / got.requests:.1%} dropped, {met}"
            )


def stored_bytes(client: Client, database: Path) -> None:
    """The bytes of the job's row, its samples and its log."""
    query = """SELECT length(job) + length(result) + (SELECT sum(length(data)) FROM samples WHERE samples.job = seq)
        + (SELECT sum(length(data)) FROM job_logs WHERE job_logs.job = jobs.seq) FROM jobs ORDER BY seq DESC LIMIT 1"""
    sizes = []
    for seconds in (1, 10):
        periodic(client, seconds, period_ms=5)
        with contextlib.closing(sqlite3.connect(database)) as connection:
            sizes.append(connection.execute(query).fetchone()[0])
    print(
        f"stored for 1 s and 10 s: {sizes[0]:,} and {sizes[1]:,} bytes; ratio {sizes[1] / sizes[0]:.2f}; target: 10"
    )


def decision_time(client: Client) -> None:
    """Every request goes through the planner here. A frame's size sets the backlog."""
    for scheduler in ("shortest_expected_latency", "least_slack_time_first", HEFT):
        small, large = list[float](), list[float]()
        for _ in range(9):
            for batch_size, times_us in ((100, small), (1000, large)):
                result = stream(
                    client, SMALL, batch_size, scheduler, schedule_window_size=10, plan_ahead=False
                )
                times_us.append(result.planner.pass_mean_us)
        print_ratio(f"a pass of {scheduler}, backlog 1,000", "us", large, small, "backlog 100", "about 1")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, server(BENCHD_DATA_DIR=folder) as client:
        (Path(folder) / SMALL).write_bytes(conv_chain(5))
        for path in (model(RETINAFACE), Path(folder) / SMALL):
            client.upload_model(path)
        timetable(client)
        overload(client)
        stored_bytes(client, Path(folder) / "benchd.db")
        decision_time(client)


if __name__ == "__main__":
    main()
