"""The sweep job: one latency job after another. A run that fails keeps its error, and the rest go on."""

from dataclasses import replace
from typing import Any

import numpy as np

from app.errors import MachineLostError, RunError, ServiceError
from app.formats.records import ITERATIONS
from app.host.messages import Progress
from app.kinds import latency
from app.kinds.sweep.combinations import job_for, labels
from app.messages import JobContext, Outcome
from app.targets.protocol import OnProgress, Target
from benchd import LatencyResult, Notice, SweepJob, SweepResult
from benchd.sweep import SweepRun

_CLOSE = 0.05
"""Two runs of one model, one after the other, differ by about this much on a shared machine."""


def _speed(result: LatencyResult) -> float:
    return result.items_per_iteration / max(result.typical_ms, 1e-9)


def run(target: Target[Any], context: JobContext, on_progress: OnProgress) -> Outcome:
    job = context.job
    assert isinstance(job, SweepJob)
    combinations, runs, outcomes = job.sweep.combinations(), [], []
    for at, (settings, words) in enumerate(zip(combinations, labels(job, context.files), strict=True)):

        def report(progress: Progress, at: int = at, words: str = words) -> None:
            fraction = (at + progress.fraction) / len(combinations)
            on_progress(replace(progress, fraction=fraction, stage=f"{progress.stage} ({words})"))

        try:
            single = job_for(job, settings, context.files)
            outcome = latency.run_one(target, context, single, report, job.run_timeout_s)
        except MachineLostError:
            raise
        except ServiceError as error:
            outcome = Outcome(error=error.notice())
        assert isinstance(outcome.result, LatencyResult | None)
        outcomes.append(outcome)
        runs.append(
            SweepRun(
                settings=settings,
                label=words,
                result=outcome.result,
                error=outcome.error,
                warnings=outcome.warnings,
            )
        )

    speeds = {at: _speed(each.result) for at, each in enumerate(runs) if each.result}
    if not speeds:
        assert runs[0].error
        raise RunError(runs[0].error.code, f"every run failed; with {runs[0].label}, {runs[0].error.message}")
    ranked = sorted(speeds, key=lambda at: -speeds[at])
    warnings = [
        Notice(code="run_failed", message=f"{each.label}: {each.error.message}")
        for each in runs
        if each.error
    ]
    if len(ranked) > 1 and speeds[ranked[1]] > (1 - _CLOSE) * speeds[ranked[0]]:
        message = (
            f"{runs[ranked[1]].label} is within {_CLOSE:.0%} of the best, as noise can be; take them as equal"
        )
        warnings.append(Notice(code="close_call", message=message))
    batches = {
        each.result.shapes[0].shape[0]
        for each in runs
        if each.result and each.result.shapes and each.result.shapes[0].shape
    }
    if (
        job.batch_axis < 0
        and len(batches) > 1
        and (job.sweep.shape or job.sweep.inputs or job.sweep.dimensions)
    ):
        message = (
            "each run counts as one item, whatever its batch; set `batch_axis` to 0 to rank them by items"
        )
        warnings.append(Notice(code="batch_not_counted", message=message))
    loads = [outcome.background_load for outcome in outcomes if outcome.background_load]
    return Outcome(
        SweepResult(runs=runs, best=ranked[0]),
        samples={ITERATIONS: np.concatenate([outcomes[at].samples.get(ITERATIONS, []) for at in speeds])},
        warnings=warnings,
        run_profiles={at: each.run_profiles[0] for at, each in enumerate(outcomes) if each.run_profiles},
        background_load=max(loads, key=lambda load: (bool(load.throttled), load.cpu_pct or 0)),
    )
