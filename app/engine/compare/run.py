"""The runner's part of a comparison."""

import math
import random
import statistics
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from app.analysis import trust
from app.analysis.causes import Measured, causes
from app.analysis.sequential import CONFIDENCE, Evidence, to_pct
from app.analysis.statistics import summarise
from app.engine import latency
from app.engine.compare.pairs import Contender, Sample, Schedule, blaming, run_pair
from app.engine.cpus import fastest
from app.engine.machine import LoadMeter
from app.engine.messages import Assignment, Outcome, Progress
from app.engine.processes import Parent
from app.engine.profiling import run as profiling
from app.formats.records import ITERATIONS
from benchd import CompareJob, CompareResult, Device, LatencyResult, Level, Notice, Profile
from benchd.compare import SIDES, Verdict
from benchd.pipeline import Tip

MAX_PAIRS = 2000
_TRIAL_RUNS = 3
_MEASURED = 0.95
_SPARE_S = 2
_OF_THE_TRIAL_ALONE = {"few_samples", "drift", "background_load", "throttled", "rate_not_kept"}
_Pair = Mapping[str, Sample]


def run(parent: Parent, assignment: Assignment) -> Outcome:
    job = assignment.job
    assert isinstance(job, CompareJob)
    if "baseline" not in job.sides:
        return _alone(parent, assignment, job)
    began = time.monotonic()
    contenders, trials, warnings = _try_each(parent, assignment, job)

    schedule = Schedule.of(job, max(trial.p50_ms for trial in trials.values()))
    pairs, meter, started = list[_Pair](), LoadMeter(), time.monotonic()
    log_ratios, chance = list[float](), random.Random()
    while True:
        pairs.append(pair := run_pair(parent, contenders, schedule, chance))
        log_ratios.append(
            math.log(
                statistics.median(pair["candidate"].times_ms) / statistics.median(pair["baseline"].times_ms)
            )
        )
        evidence, now = Evidence.of(log_ratios), time.monotonic()
        pair_s, measured_s = (now - started) / len(pairs), now - began
        if (
            evidence.is_clear(job.threshold_pct)
            or measured_s + pair_s > job.max_time_s
            or len(pairs) == MAX_PAIRS
        ):
            break
        parent.send(
            Progress(
                _MEASURED * measured_s / job.max_time_s,
                "comparing",
                "lower `max_time_s`, or raise `timeout_s`",
            )
        )
    load = meter.read(sum(sample.cpu_s for pair in pairs for sample in pair.values()))

    verdict = evidence.verdict(job.threshold_pct)
    needed = evidence.pairs_needed(job.threshold_pct) if verdict == Verdict.INCONCLUSIVE else None
    profiles = (
        _profiles(parent, contenders, warnings, began + job.timeout_s)
        if verdict in (Verdict.REGRESSED, Verdict.IMPROVED)
        else {}
    )
    results = {side: _pooled(trials[side], schedule, [pair[side] for pair in pairs]) for side in SIDES}
    old, new = (
        Measured(
            results[side],
            (model := contenders[side].bench.subjects[0].model).model_facts,
            model.path.stat().st_size,
            profiles.get(at),
        )
        for at, side in enumerate(SIDES)
    )
    loading = Evidence.of(
        [math.log(pair["candidate"].load_ms / pair["baseline"].load_ms) for pair in pairs]
    ).interval_pct
    result = CompareResult(
        verdict=verdict,
        change_pct=to_pct(evidence.mean),
        interval_pct=evidence.interval_pct,
        confidence=CONFIDENCE,
        threshold_pct=job.threshold_pct,
        pairs=len(pairs),
        pair_changes_pct=list(map(to_pct, log_ratios)),
        pair_runs=[len(pair["candidate"].times_ms) for pair in pairs],
        measured_s=measured_s,
        needed_time_s=math.ceil(started - began + (needed + 1) * pair_s)
        if needed and needed <= MAX_PAIRS
        else None,
        baseline=old.result,
        candidate=new.result,
        causes=causes(old, new, load_time_differs=bool(loading and loading[0] * loading[1] > 0)),
    )
    if [each.shape for each in old.result.shapes] != [each.shape for each in new.result.shapes]:
        message = "the two sides have different input shapes, so the change is not the model's alone"
        warnings.append(Notice(code="different_shapes", message=message))
    samples = [time_ms for side in SIDES for pair in pairs for time_ms in pair[side].times_ms]
    # Noise widens the interval and does not bend it, but it does bend the figures that budgets judge.
    doubts = (
        list(trust.about_machine(load)) if verdict == Verdict.INCONCLUSIVE or job.budgets.limits() else []
    )
    if job.budgets.p95_ms or job.budgets.p99_ms:
        doubts += trust.about_count(new.result.iterations)
    return Outcome(result, {ITERATIONS: np.array(samples)}, warnings + doubts, load, run_profiles=profiles)


def _try_each(
    parent: Parent, assignment: Assignment, job: CompareJob
) -> tuple[dict[str, Contender], dict[str, LatencyResult], list[Notice]]:
    """A short latency job for each side, which shows all about it but its time."""
    benches, trials, warnings = {}, {}, []
    for side in SIDES:
        single = job.sides[side].job().model_copy(update={"iterations": _TRIAL_RUNS, "warmup": 1})

        def report(progress: Progress, side: str = side) -> None:
            parent.send(replace(progress, fraction=0, stage=f"{progress.stage} (the {side})"))

        with blaming(side):
            outcome, benches[side] = latency.trial(parent, assignment, single, report)
        assert isinstance(outcome.result, LatencyResult)
        trials[side] = outcome.result
        warnings += [
            Notice(code=each.code, message=f"the {side}: {each.message}")
            for each in outcome.warnings
            if each.code not in _OF_THE_TRIAL_ALONE
        ]
    tips = {side: frozenset(each.pipeline.applied if each.pipeline else ()) for side, each in trials.items()}
    threads = max(
        len(each.cpus) if Tip.THREADS in tips[side] else each.threads for side, each in trials.items()
    )
    cpus = latency.take_cpus(parent, assignment, threads)
    if all(side.device == Device.CPU for side in job.sides.values()):  # A driver has threads of its own.
        cpus = fastest(cpus, threads)
    contenders = {
        side: Contender(job.sides[side].job(), replace(benches[side], cpus=cpus), tips[side])
        for side in SIDES
    }
    trials = {side: trial.model_copy(update={"cpus": sorted(cpus)}) for side, trial in trials.items()}
    return contenders, trials, warnings


def _pooled(trial: LatencyResult, schedule: Schedule, samples: Sequence[Sample]) -> LatencyResult:
    times_ms = np.concatenate([sample.times_ms for sample in samples])
    summary = summarise(times_ms)
    return trial.model_copy(
        update={
            **summary,
            "warmup": schedule.warmup,
            "iterations": len(times_ms),
            "throughput_items_per_s": trial.items_per_iteration / (summary["p50_ms"] / 1000),
            "load_ms": statistics.median(sample.load_ms for sample in samples),
            "first_call_ms": statistics.median(sample.first_call_ms for sample in samples),
            "achieved_rate_per_s": None,
            "stages": None,
            "pipeline": trial.pipeline and trial.pipeline.model_copy(update={"decode": None}),
        }
    )


def _profiles(
    parent: Parent, contenders: Mapping[str, Contender], warnings: list[Notice], deadline: float
) -> dict[int, Profile]:
    parent.send(Progress(_MEASURED, "looking for the cause"))
    profiles = {}
    for at, side in enumerate(SIDES):
        # Four steps share what is left, so that looking for the cause cannot cost the verdict.
        limit_s = max(deadline - time.monotonic() - _SPARE_S, 0.01) / 4
        profile, failure = profiling.profile(parent, contenders[side].bench, Level.DETAILED, limit_s)
        warnings += failure
        if profile:
            profiles[at] = profile
    return profiles


def _alone(parent: Parent, assignment: Assignment, job: CompareJob) -> Outcome:
    with blaming("candidate"):
        outcome, _ = latency.trial(parent, assignment, job.candidate.job(), parent.send)
    assert isinstance(outcome.result, LatencyResult)
    result = CompareResult(
        verdict=Verdict.NO_BASELINE,
        change_pct=None,
        interval_pct=None,
        confidence=CONFIDENCE,
        threshold_pct=job.threshold_pct,
        pairs=0,
        pair_changes_pct=[],
        pair_runs=[],
        measured_s=0,
        needed_time_s=None,
        baseline=None,
        candidate=outcome.result,
        causes=[],
    )
    return replace(outcome, result=result)
