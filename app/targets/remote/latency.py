"""A latency job on a phone."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from app.analysis import trust
from app.analysis.profiles import completed
from app.errors import RunError
from app.host.messages import Progress
from app.measure.inputs import ModelInputs
from app.measure.refusals import explained
from app.messages import JobContext, Outcome
from app.targets.remote import facts, flags
from app.targets.remote.driver import Driver, Output
from benchd import Device, LatencyJob, LatencyResult, Level, Notice, Profile
from benchd.catalog import TensorShape
from benchd.latency import Delegation, RuntimeInfo

_PRINTED = "first_call_ms", "p50_ms", "p95_ms", "mean_ms", "min_ms", "max_ms", "stddev_ms", "load_ms"
_PROFILED_RUNS = 50
_REFUSALS = "load_failed", "invoke_failed"


@dataclass(frozen=True)
class Staged:
    """A job whose files are on the phone, and the flags with which it ran."""

    job: LatencyJob
    flags: flags.Flags


def measure(
    driver: Driver,
    context: JobContext,
    job: LatencyJob,
    on_progress: Callable[[Progress], None],
    limit_s: float | None = None,
) -> Outcome:
    outcome, staged = trial(driver, job, ModelInputs.of(job, context.files), on_progress, limit_s)
    if job.profiling_level == Level.OFF:
        return replace(outcome, run_profiles={})
    if job.profiling_level == Level.BASIC:
        return outcome
    on_progress(Progress(0.8, "profiling", "lower `profiling_level`, or raise `timeout_s`"))
    found, failure = profile(driver, staged, limit_s)
    profiles = {0: found} if found else outcome.run_profiles
    return replace(outcome, warnings=outcome.warnings + failure, run_profiles=profiles)


def trial(
    driver: Driver,
    job: LatencyJob,
    model_inputs: ModelInputs,
    on_progress: Callable[[Progress], None],
    limit_s: float | None = None,
    *,
    keep: bool = False,
) -> tuple[Outcome, Staged]:
    """The timed runs, with their phases as a basic profile."""
    on_progress(Progress(0, "pushing its files to the phone", "raise `timeout_s`"))
    given = flags.flags_for(job, model_inputs.read_files()) | driver.files_for(model_inputs, keep=keep)
    on_progress(Progress(0.05, "measuring", "ask for fewer runs, or raise `timeout_s`"))
    warnings = model_inputs.warnings()
    try:
        try:
            output = driver.run(job, given, limit_s)
        except RunError as error:
            if job.xnnpack is not None or job.device != Device.CPU or error.code not in _REFUSALS:
                raise
            output = driver.run(job, given := given | {"use_xnnpack": False}, limit_s)
            message = f"with XNNPACK {error}. So it ran on the plain kernels, which are often slower"
            warnings.append(Notice(code="without_xnnpack", message=message))
    except RunError as error:
        raise explained(model_inputs, error, job.device) from None
    result, load = _result(driver, job, model_inputs, output), facts.condition(driver.adb).load()
    warnings += [*trust.about_result(result, job.rate_per_s), *trust.about_machine(load)]
    if result.p95_ms is not None:
        warnings += trust.about_count(result.iterations, ["p95"])
    assert output.run.profile
    outcome = Outcome(result, warnings=warnings, background_load=load, run_profiles={0: output.run.profile})
    return outcome, Staged(job, given)


def profile(driver: Driver, staged: Staged, limit_s: float | None) -> tuple[Profile | None, list[Notice]]:
    """In a process of its own, since the profiler slows the runs. One that fails costs only a warning."""
    runs = min(staged.job.iterations or _PROFILED_RUNS, _PROFILED_RUNS)
    given = staged.flags | flags.PROFILING | {"num_runs": runs, "min_secs": 0}
    if (growing := "allow_dynamic_profiling_buffer_increase") in driver.known_flags:
        given[growing] = True
    try:
        found = driver.run(staged.job, given, limit_s).run.profile
    except RunError as error:
        return None, [
            Notice(code="profile_failed", message=f"the timings hold, but the profile failed: {error}")
        ]
    assert found
    method = "benchmark_model's own timers and operator profiler, in a second process on the phone"
    return completed(found.model_copy(update={"method": method})), []


def _delegation(text: str, subgraph: int) -> Delegation | None:
    """The first delegate is the one that was asked for. The runtime's own line counts the CPU's partitions too."""
    applied = re.search(r"applied (\w+) delegate, .*(?:completely|w/ (\d+) delegate kernels)", text)
    lines = re.findall(r"Replacing (\d+) out of (\d+) node.*?(?:for subgraph (\d+).*)?$", text, re.MULTILINE)
    counts = [(int(taken), int(whole)) for taken, whole, at in lines if int(at or 0) == subgraph]
    if not (applied and counts):
        return None
    taken, whole = counts[0]
    return Delegation(
        delegate=applied[1],
        operators=whole,
        delegated_operators=taken,
        share=taken / whole,
        partitions=applied[2] or 1,
    )


def _result(driver: Driver, job: LatencyJob, model_inputs: ModelInputs, output: Output) -> LatencyResult:
    figures, signature, delegate = output.run.figures, model_inputs.signature, driver.delegate(job.device)
    items = model_inputs.shapes[0][job.batch_axis] if job.batch_axis >= 0 else 1
    is_as_declared = not model_inputs.request().shapes and all(
        -1 not in each.shape_signature for each in signature.outputs
    )
    return LatencyResult(
        **{name: figures.get(name) for name in _PRINTED},
        shapes=[
            TensorShape(name=each.name, shape=shape, dtype=each.dtype)
            for each, shape in zip(signature.inputs, model_inputs.shapes, strict=True)
        ],
        outputs=[TensorShape(**dict(each)) for each in signature.outputs] if is_as_declared else None,
        device=job.device,
        fill=job.fill,
        warmup=figures["warmup"],
        iterations=figures["iterations"],
        threads=job.threads,
        outputs_reused=None,
        outputs_on_device=False,
        has_samples=False,
        p99_ms=None,
        batch_axis=job.batch_axis,
        items_per_iteration=items,
        throughput_items_per_s=1000 * items / figures["p50_ms"] if figures.get("p50_ms") else None,
        peak_rss_bytes=None,
        device_memory=None,
        device_memory_valid=False,
        baseline_rss_bytes=None,
        runtime=RuntimeInfo(name="benchmark_model", version=driver.version),
        delegation=_delegation(output.text, signature.subgraph),
        signature=signature.name,
        cpus=sorted(flags.cpus_for(job, driver.phone)),
        feeds=model_inputs.feeds(),
        device_name=None
        if job.device == Device.CPU
        else delegate.name or delegate.delegate or figures["device"],
        software=delegate.software,
        achieved_rate_per_s=None,
    )
