"""A report's raw samples, from their packed form to what `/iterations` serves."""

import bisect
import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray

from app.analysis.series import Series, series_of
from app.scheduling.records import DROPPED, REQUESTS, RequestOutcome
from benchd import LatencyResult, ScenarioResult
from benchd.reports import Result
from benchd.scenario_result import RequestRecord, RequestStatus

ITERATIONS = "iteration_ms"
_CAUSES = {
    RequestOutcome.DROPPED_SLO: "slo",
    RequestOutcome.DROPPED_BACKLOG: "backlog",
    RequestOutcome.FAILED_WORKER: "worker",
    RequestOutcome.FAILED_NO_WORKER: "no_worker",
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
            result.iterations if result.has_samples else 0,
            lambda samples, start: samples.tolist(),
            ("iteration", ITERATIONS),
            lambda samples, start: enumerate(samples.tolist(), start),
        )
    if not isinstance(result, ScenarioResult):
        return _run_records(series_of(result))
    return Records(
        REQUESTS,
        sum(model.requests for model in result.models),
        lambda samples, start: request_records(result, samples),
        list(RequestRecord.model_fields),
        lambda samples, start: (list(dict(record).values()) for record in request_records(result, samples)),
    )


def _run_records(runs: Sequence[Series]) -> Records:
    """The runs' samples lie one after the other."""
    starts = [0, *itertools.accumulate(run.sample_count for run in runs)]

    def rows(samples: NDArray[Any], start: int) -> Iterable[Sequence[object]]:
        for position, time_ms in enumerate(samples.tolist(), start):
            run = bisect.bisect_right(starts, position) - 1
            yield run, runs[run].label, position - starts[run], time_ms

    columns = "run", "label", "iteration", ITERATIONS
    return Records(
        ITERATIONS,
        starts[-1],
        lambda samples, start: [dict(zip(columns, row, strict=True)) for row in rows(samples, start)],
        columns,
        rows,
    )


def with_samples(result: Result, samples: NDArray[Any]) -> Result:
    """With `iteration_ms` wherever it has raw samples."""
    result, start = result.model_copy(deep=True), 0
    for each in series_of(result):
        if each.sample_count:
            setattr(each.figures, ITERATIONS, samples[start : (start := start + each.sample_count)].tolist())
        elif each.figures:
            setattr(each.figures, ITERATIONS, None)
    return result


def unpacked(rows: NDArray[Any]) -> Iterable[dict[str, Any]]:
    return (dict(zip(rows.dtype.names or (), row, strict=True)) for row in rows.tolist())


def request_records(result: ScenarioResult, rows: NDArray[Any]) -> list[RequestRecord]:
    return [_record(result, row) for row in unpacked(rows)]


def _record(result: ScenarioResult, row: dict[str, Any]) -> RequestRecord:
    model, completed = result.models[row["model"]], row["fate"] == RequestOutcome.COMPLETED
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
        simulated=result.simulated,
    )
