"""A report's raw samples, from their packed form to what `/iterations` serves."""

import bisect
import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray

from app.scheduling.ledger import DROPPED, REQUESTS, Fate
from benchd import LatencyResult, ScenarioResult, SweepResult
from benchd.reports import Result
from benchd.scenario_result import RequestRecord, RequestStatus

ITERATIONS = "iteration_ms"
_CAUSES = {
    Fate.DROPPED_SLO: "slo",
    Fate.DROPPED_BACKLOG: "backlog",
    Fate.FAILED_WORKER: "worker",
    Fate.FAILED_NO_WORKER: "no_worker",
}


class Records(NamedTuple):
    series: str
    length: int
    items: Callable[[NDArray[Any], int], list[Any]]
    columns: Sequence[str]
    rows: Callable[[NDArray[Any], int], Iterable[Sequence[object]]]
    """Like `items`, from samples and the position of the first."""


def records_of(result: Result) -> Records:
    if isinstance(result, LatencyResult):
        return Records(
            ITERATIONS,
            result.iterations,
            lambda samples, start: samples.tolist(),
            ("iteration", ITERATIONS),
            lambda samples, start: enumerate(samples.tolist(), start),
        )
    if isinstance(result, SweepResult):
        return _sweep_records(result)
    return Records(
        REQUESTS,
        sum(model.requests for model in result.models),
        lambda samples, start: request_records(result, samples),
        list(RequestRecord.model_fields),
        lambda samples, start: (list(dict(record).values()) for record in request_records(result, samples)),
    )


def _sweep_records(result: SweepResult) -> Records:
    """The runs' samples lie one after the other."""
    starts = [0, *itertools.accumulate(run.result.iterations if run.result else 0 for run in result.runs)]

    def rows(samples: NDArray[Any], start: int) -> Iterable[Sequence[object]]:
        for position, time_ms in enumerate(samples.tolist(), start):
            run = bisect.bisect_right(starts, position) - 1
            yield run, result.runs[run].label, position - starts[run], time_ms

    columns = "run", "label", "iteration", ITERATIONS
    return Records(
        ITERATIONS,
        starts[-1],
        lambda samples, start: [dict(zip(columns, row, strict=True)) for row in rows(samples, start)],
        columns,
        rows,
    )


def with_samples(result: LatencyResult | SweepResult, samples: NDArray[Any]) -> LatencyResult | SweepResult:
    if isinstance(result, LatencyResult):
        return result.model_copy(update={ITERATIONS: samples[: result.iterations].tolist()})
    runs = []
    for run in result.runs:
        runs.append(run.model_copy(update={"result": run.result and with_samples(run.result, samples)}))
        samples = samples[run.result.iterations if run.result else 0 :]
    return result.model_copy(update={"runs": runs})


def unpacked(rows: NDArray[Any]) -> Iterable[dict[str, Any]]:
    return (dict(zip(rows.dtype.names or (), row, strict=True)) for row in rows.tolist())


def request_records(result: ScenarioResult, rows: NDArray[Any]) -> list[RequestRecord]:
    return [_record(result, row) for row in unpacked(rows)]


def _record(result: ScenarioResult, row: dict[str, Any]) -> RequestRecord:
    model, completed = result.models[row["model"]], row["fate"] == Fate.COMPLETED
    latency_us = row["ended_us"] - row["scheduled_us"]
    unfinished = RequestStatus.DROPPED if row["fate"] in DROPPED else RequestStatus.FAILED
    return RequestRecord(
        id=row["id"],
        model=row["model"],
        graph=model.graph,
        frame=row["frame"],
        status=RequestStatus.COMPLETED if completed else unfinished,
        cause=_CAUSES.get(row["fate"]),
        worker=row["worker"] if row["worker"] >= 0 else None,
        emulated=row["emulated"],
        subgraphs=row["steps"],
        scheduled_ms=row["scheduled_us"] / 1000,
        released_ms=row["released_us"] / 1000,
        started_ms=None if math.isnan(row["started_us"]) else row["started_us"] / 1000,
        ended_ms=row["ended_us"] / 1000,
        latency_ms=latency_us / 1000 if completed else None,
        queue_wait_ms=row["waited_us"] / 1000,
        inference_ms=row["inference_us"] / 1000,
        slo_met=completed and latency_us <= model.slo_us if model.slo_us else None,
    )
