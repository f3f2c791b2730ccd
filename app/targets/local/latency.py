"""The latency job: the runner's part, and the worker's."""

import contextlib
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from app import runtimes
from app.analysis import trust
from app.analysis.statistics import summarise
from app.formats.records import ITERATIONS
from app.host.cpus import allowed_cpus, confine
from app.host.machine import LoadMeter, forget_peak_rss, peak_rss_bytes
from app.host.memory import resident_bytes
from app.host.messages import Progress
from app.host.processes import Parent, Worker
from app.measure import loading
from app.measure.inputs import ModelInputs
from app.measure.pacing import Pacer
from app.measure.pipeline import account, contest, tips
from app.measure.pipeline.loop import Loop, stepping
from app.measure.pipeline.plan import Plan
from app.measure.pipeline.planning import planned
from app.measure.profiling import run as profiling
from app.measure.profiling.load_spec import LoadSpec
from app.measure.timing import DEFAULT_EXTENT, Extent, time_runs
from app.messages import JobContext, Outcome
from app.runtimes.protocol import Load, Session
from app.targets.local.placing import take_cpus
from benchd import Device, LatencyJob, LatencyResult, Notice
from benchd.catalog import State
from benchd.pipeline import Tip
from benchd.profile import Level

Value = TypeVar("Value")
_LOADED, _WARM, _MEASURED = 0.02, 0.05, 0.98
"""The progress that loading, warming up and measuring stand for."""
_CARRIED = {
    State.VARIABLE_TENSORS: "set `reset_state` to start each run afresh",
    State.RESOURCE_VARIABLES: "`first_call_ms` is the one run that starts afresh",
}


def run(parent: Parent, context: JobContext) -> Outcome:
    job = context.job
    assert isinstance(job, LatencyJob)
    return measure(parent, context, job, parent.send)


def measure(
    parent: Parent,
    context: JobContext,
    job: LatencyJob,
    on_progress: Callable[[Progress], None],
    limit_s: float | None = None,
) -> Outcome:
    outcome, load_spec = trial(parent, context, job, on_progress, limit_s)
    if job.profiling_level == Level.OFF:
        return outcome
    on_progress(Progress(_MEASURED, "profiling", "lower `profiling_level`, or raise `timeout_s`"))
    profile, failure = profiling.profile(parent, load_spec, job.profiling_level, limit_s)
    return replace(outcome, warnings=outcome.warnings + failure, run_profiles={0: profile} if profile else {})


def trial(
    parent: Parent,
    context: JobContext,
    job: LatencyJob,
    on_progress: Callable[[Progress], None],
    limit_s: float | None = None,
) -> tuple[Outcome, LoadSpec]:
    """The timed runs, and how to load the model again just so."""
    model_inputs = ModelInputs.of(job, context.files).read_files()
    runtime = runtimes.runtime_for(model_inputs.facts.format, job.runtime)
    job = job.model_copy(update={"runtime": runtime})
    plan = planned(job.pipeline, model_inputs) if job.pipeline else None

    def in_a_worker(work: Callable[..., Value], threads: int, request: Load) -> Value:
        cpus = take_cpus(parent, context, max(job.threads, threads), job.cpu_masks)
        with Worker(parent, partial(work, model_inputs=model_inputs, request=request, cpus=cpus)) as worker:
            return worker.result(on_progress, limit_s)

    def attempt(request: Load) -> Outcome:
        if not (plan and job.pipeline):
            return in_a_worker(partial(_work, job=job, piped=None), 1, request)
        # The contest has a process of its own, as it may hold the model twice.
        hold = partial(contest.hold, pipeline=job.pipeline, plan=plan, runtime=runtime)
        findings = contest.settled(job.pipeline) or in_a_worker(hold, plan.heads, request)
        threads = plan.heads if Tip.THREADS in findings.tips else 1
        return in_a_worker(partial(_work, job=job, piped=(plan, findings)), threads, request)

    request = replace(
        context.on(job.device, model_inputs.request()), threads=job.threads, xnnpack=job.xnnpack is not False
    )
    outcome, fallback = loading.with_fallback(model_inputs, request, attempt, allowed=job.xnnpack is None)
    assert isinstance(outcome.result, LatencyResult)
    warnings = [
        *fallback,
        *model_inputs.warnings(but=plan.sized_by_the_loop if plan else set()),
        *account.doubts(outcome.result),
        *_about_state(model_inputs, job),
        *trust.about_result(outcome.result, job.rate_per_s),
        *trust.about_samples(outcome.samples[ITERATIONS]),
        *trust.about_machine(outcome.background_load),
    ]
    cpus = frozenset(outcome.result.cpus)
    load_spec = LoadSpec(
        runtime, replace(request, xnnpack=request.xnnpack and not fallback), [model_inputs], cpus
    )
    return replace(outcome, warnings=warnings), load_spec


def _about_state(model_inputs: ModelInputs, job: LatencyJob) -> list[Notice]:
    if not (state := model_inputs.facts.state) or job.reset_state:
        return []
    message = f"the model's {state.replace('_', ' ')} carry state from run to run; {_CARRIED[state]}"
    return [Notice(code="state_carried", message=message)]


def _work(
    parent: Parent, job: LatencyJob, piped: tuple[Plan, contest.Findings] | None, model_inputs: ModelInputs, request: Load,
    cpus: frozenset[int],
) -> Outcome:  # fmt: skip
    assert job.runtime
    confine(cpus)
    adapter, phases = runtimes.adapter(job.runtime), loading.Phases()
    parent.send(Progress(0, "loading the model" + f" on the {job.device}" * (job.device != Device.CPU)))
    meter, baseline_rss_bytes = LoadMeter(), resident_bytes(os.getpid())
    if piped:
        plan, findings = piped
        session, refusal = tips.load(job.runtime, request, plan, findings.tips, phases)
        loading_peak = peak_rss_bytes()
        loop, obstacles = tips.loop_on(session, refusal, model_inputs, plan, findings.tips)
        findings.reasons |= obstacles
    else:
        loop, session = None, adapter.load(request, phases)
        loading_peak = peak_rss_bytes()
        loading.feed(session, model_inputs)
    forget_peak_rss()  # Making the inputs is benchd's cost, not the model's.
    with loading.running(), stepping() if loop else contextlib.nullcontext():
        runs = _time(parent, session, job, model_inputs, loop)
    peak, background_load = max(loading_peak, peak_rss_bytes()), meter.read()

    summary, fed, outputs = summarise(runs.measured_ms), session.inputs(), session.outputs()
    coverage = loading.used(session, job.device)
    items = fed[0].shape[job.batch_axis] if job.batch_axis >= 0 else 1
    result = LatencyResult(
        shapes=fed,
        outputs=outputs,
        device=job.device,
        fill=job.fill,
        warmup=job.warmup,
        iterations=len(runs.measured_ms),
        threads=job.threads,
        outputs_reused=runs.outputs_reused,
        outputs_on_device=session.hardware.holds_outputs,
        first_call_ms=runs.first_call_ms,
        **summary,
        batch_axis=job.batch_axis,
        items_per_iteration=items,
        throughput_items_per_s=items / (summary["p50_ms"] / 1000),
        peak_rss_bytes=peak,
        device_memory=None,
        device_memory_valid=False,
        load_ms=sum(phases.times_ms.values()),
        baseline_rss_bytes=baseline_rss_bytes,
        runtime=adapter.INFO,
        delegation=coverage.summary() if coverage else None,
        signature=model_inputs.signature.name,
        cpus=sorted(allowed_cpus()),
        feeds=model_inputs.feeds(),
        device_name=session.hardware.name,
        software=session.hardware.software,
        achieved_rate_per_s=runs.achieved_rate_per_s,
    )
    if loop and job.pipeline:
        result = account.with_pipeline(result, job.pipeline.io, loop, findings, runs.stages_ms)
    return Outcome(result, samples={ITERATIONS: runs.measured_ms}, background_load=background_load)


@dataclass(frozen=True)
class _Runs:
    first_call_ms: float
    measured_ms: NDArray[np.float64]
    stages_ms: NDArray[np.float64]
    outputs_reused: bool
    achieved_rate_per_s: float | None


def _time(
    parent: Parent, session: Session, job: LatencyJob, model_inputs: ModelInputs, loop: Loop | None
) -> _Runs:
    fewer, first = "ask for fewer runs, or raise `timeout_s`", "raise `timeout_s`"
    if endless := next(
        (each.type for each in model_inputs.facts.operators if each.type in ("WHILE", "Loop")), None
    ):
        first = (
            f"the model has a {endless} loop, which may never end on these inputs ({job.fill}); try another `fill`,"
            ' such as "ones" or "random", or set values under `inputs`'
        )
    resets = [session.reset_state] if job.reset_state else []
    step, extent = loop.step if loop else session.invoke, DEFAULT_EXTENT
    if loop and loop.plan.decode:
        resets.append(loop.between_steps)
        extent = replace(extent, min_runs=max(extent.min_runs, loop.plan.decode.steps))
    parent.send(Progress(_LOADED, "making its first runs", first))
    warmup_ms = time_runs(
        step,
        Extent.exactly(job.warmup),
        lambda done: parent.send(Progress(_LOADED + (_WARM - _LOADED) * done, "warming up", fewer)),
        before_each=resets,
    )
    if loop:
        loop.restart()
    addresses = session.output_addresses()
    pacer = Pacer(job.delay_ms, job.rate_per_s) if job.delay_ms or job.rate_per_s else None
    measured_ms = time_runs(
        step,
        Extent.exactly(job.iterations) if job.iterations else extent,
        lambda done: parent.send(Progress(_WARM + (_MEASURED - _WARM) * done, "measuring", fewer)),
        before_each=[*resets, pacer.wait] if pacer else resets,
    )
    stages_ms = np.empty((0, 3))
    if loop:
        measured_ms = (stages_ms := loop.take_ms()).sum(axis=1)
    return _Runs(
        first_call_ms=float(warmup_ms[0] if job.warmup else measured_ms[0]),
        measured_ms=measured_ms,
        stages_ms=stages_ms,
        outputs_reused=None not in addresses and addresses == session.output_addresses(),
        achieved_rate_per_s=pacer.achieved_rate_per_s if pacer else None,
    )
