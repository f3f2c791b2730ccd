"""The latency job: the runner's part, and the worker's."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import psutil
from numpy.typing import NDArray

from app import runtimes
from app.analysis import trust
from app.analysis.statistics import summarise
from app.engine import loading
from app.engine.cpus import allowed_cpus, confine, measured_cpus
from app.engine.machine import LoadMeter, forget_peak_rss, peak_rss_bytes
from app.engine.messages import Assignment, KeepTo, Outcome, Progress
from app.engine.pacing import Pacer
from app.engine.processes import Parent, Worker
from app.engine.profiling import run as profiling
from app.engine.profiling.bench import Bench
from app.engine.subject import Subject
from app.engine.timing import DEFAULT_EXTENT, Extent, time_runs
from app.formats.records import ITERATIONS
from app.runtimes.protocol import Load, Session
from benchd import Device, LatencyJob, LatencyResult, Notice
from benchd.catalog import State
from benchd.profile import Level

_LOADED, _WARM, _MEASURED = 0.02, 0.05, 0.98
"""The progress that loading, warming up and measuring stand for."""
_CARRIED = {
    State.VARIABLE_TENSORS: "set `reset_state` to start each run afresh",
    State.RESOURCE_VARIABLES: "`first_call_ms` is the one run that starts afresh",
}


def run(parent: Parent, assignment: Assignment) -> Outcome:
    job = assignment.job
    assert isinstance(job, LatencyJob)
    return measure(parent, assignment, job, parent.send)


def take_cpus(parent: Parent, assignment: Assignment, threads: int) -> frozenset[int]:
    """Those for a worker. The runner and the service move to the others."""
    cpus = measured_cpus(assignment.cpus, threads)
    spare = assignment.cpus - cpus or cpus
    confine(spare)
    parent.send(KeepTo(spare))
    return cpus


def measure(
    parent: Parent,
    assignment: Assignment,
    job: LatencyJob,
    on_progress: Callable[[Progress], None],
    limit_s: float | None = None,
) -> Outcome:
    outcome, bench = trial(parent, assignment, job, on_progress, limit_s)
    if job.profiling_level == Level.OFF:
        return outcome
    on_progress(Progress(_MEASURED, "profiling", "lower `profiling_level`, or raise `timeout_s`"))
    profile, failure = profiling.profile(parent, bench, job.profiling_level, limit_s)
    return replace(outcome, warnings=outcome.warnings + failure, run_profiles={0: profile} if profile else {})


def trial(
    parent: Parent,
    assignment: Assignment,
    job: LatencyJob,
    on_progress: Callable[[Progress], None],
    limit_s: float | None = None,
) -> tuple[Outcome, Bench]:
    """The timed runs, and how to load the model again just so."""
    subject = Subject.of(job, assignment.files).read_files()
    runtime = runtimes.runtime_for(subject.facts.format, job.runtime)
    job = job.model_copy(update={"runtime": runtime})
    cpus = take_cpus(parent, assignment, job.threads)

    def attempt(request: Load) -> Outcome:
        with Worker(parent, partial(_work, job=job, subject=subject, request=request, cpus=cpus)) as worker:
            return worker.result(on_progress, limit_s)

    request = replace(
        assignment.on(job.device, subject.request()), threads=job.threads, xnnpack=job.xnnpack is not False
    )
    outcome, fallback = loading.with_fallback(subject, request, attempt, allowed=job.xnnpack is None)
    assert isinstance(outcome.result, LatencyResult)
    warnings = [
        *fallback,
        *subject.warnings(),
        *_about_state(subject, job),
        *trust.about_result(outcome.result, job.rate_per_s),
        *trust.about_samples(outcome.samples[ITERATIONS]),
        *trust.about_machine(outcome.background_load),
    ]
    bench = Bench(runtime, replace(request, xnnpack=request.xnnpack and not fallback), [subject], cpus)
    return replace(outcome, warnings=warnings), bench


def _about_state(subject: Subject, job: LatencyJob) -> list[Notice]:
    if not (state := subject.facts.state) or job.reset_state:
        return []
    message = f"the model's {state.replace('_', ' ')} carry state from run to run; {_CARRIED[state]}"
    return [Notice(code="state_carried", message=message)]


def _work(parent: Parent, job: LatencyJob, subject: Subject, request: Load, cpus: frozenset[int]) -> Outcome:
    assert job.runtime
    confine(cpus)
    adapter, phases = runtimes.adapter(job.runtime), loading.Phases()
    parent.send(Progress(0, "loading the model" + f" on the {job.device}" * (job.device != Device.CPU)))
    meter, baseline_rss_bytes = LoadMeter(), psutil.Process().memory_info().rss
    session = adapter.load(request, phases)
    loading_peak = peak_rss_bytes()
    loading.feed(session, subject)
    forget_peak_rss()  # Making the inputs is benchd's cost, not the model's.
    with loading.running():
        runs = _time(parent, session, job, subject)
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
        signature=subject.signature.name,
        cpus=sorted(allowed_cpus()),
        feeds=subject.feeds(),
        device_name=session.hardware.name,
        software=session.hardware.software,
        achieved_rate_per_s=runs.achieved_rate_per_s,
    )
    return Outcome(result, samples={ITERATIONS: runs.measured_ms}, background_load=background_load)


@dataclass(frozen=True)
class _Runs:
    first_call_ms: float
    measured_ms: NDArray[np.float64]
    outputs_reused: bool
    achieved_rate_per_s: float | None


def _time(parent: Parent, session: Session, job: LatencyJob, subject: Subject) -> _Runs:
    fewer, first = "ask for fewer runs, or raise `timeout_s`", "raise `timeout_s`"
    if loop := next((each.type for each in subject.facts.operators if each.type in ("WHILE", "Loop")), None):
        first = (
            f"the model has a {loop} loop, which may never end on these inputs ({job.fill}); try another `fill`,"
            ' such as "ones" or "random", or set values under `inputs`'
        )
    resets = [session.reset_state] if job.reset_state else []
    parent.send(Progress(_LOADED, "making its first runs", first))
    warmup_ms = time_runs(
        session.invoke,
        Extent.exactly(job.warmup),
        lambda done: parent.send(Progress(_LOADED + (_WARM - _LOADED) * done, "warming up", fewer)),
        before_each=resets,
    )
    addresses = session.output_addresses()
    pacer = Pacer(job.delay_ms, job.rate_per_s) if job.delay_ms or job.rate_per_s else None
    measured_ms = time_runs(
        session.invoke,
        Extent.exactly(job.iterations) if job.iterations else DEFAULT_EXTENT,
        lambda done: parent.send(Progress(_WARM + (_MEASURED - _WARM) * done, "measuring", fewer)),
        before_each=[*resets, pacer.wait] if pacer else resets,
    )
    return _Runs(
        first_call_ms=float(warmup_ms[0] if job.warmup else measured_ms[0]),
        measured_ms=measured_ms,
        outputs_reused=None not in addresses and addresses == session.output_addresses(),
        achieved_rate_per_s=pacer.achieved_rate_per_s if pacer else None,
    )
