"""Validates a latency job or a sweep against its models, and fills in the defaults that depend on them."""

import asyncio
import math
from collections.abc import Iterator, Sequence

from app import runtimes
from app.errors import InvalidError
from app.host.cpus import clusters, masked
from app.intake import generation, input_checks, output_checks
from app.intake.context import Context, Prepared
from app.intake.durations import time_limit_s
from app.kinds.sweep.combinations import job_for
from app.measure.inputs import ModelInputs
from app.measure.pipeline.planning import planned
from app.measure.pipeline.sequences import extent_of
from app.measure.sustained import window_s
from app.measure.timing import DEFAULT_EXTENT
from app.wording import counted
from benchd import Device, LatencyJob, Notice, Runtime, SweepJob
from benchd.catalog import State
from benchd.jobs import LOCAL_POOL
from benchd.latency import LatencySettings

_STARTING_S = 60


async def prepare(job: LatencyJob, context: Context) -> Prepared:
    doubts = list(output_checks.check_goals(job, job.budgets, has_usual_reference=job.device != Device.CPU))
    job = job.model_copy(update={"timeout_s": time_limit_s(job, "timeout_s", job.duration_s)})
    return Prepared(await completed(job, context), doubts)


async def completed(job: LatencyJob, context: Context) -> LatencyJob:
    job = job.model_copy(
        update={"generate": job.generate or generation.implied([context.by_text[job.model]])}
    )
    _check_runs(job, context, "timeout_s", job.timeout_s)
    await output_checks.check_reference(job, context)
    (model_inputs,) = await input_checks.completed([ModelInputs.of(job, context.by_text)], context)
    _check_fit(job, model_inputs)
    runtime = await _check_loading(job, model_inputs, context)
    defaults = {
        "name": job.name or model_inputs.model.name,
        "runtime": runtime if isinstance(runtime, Runtime) else None,
        "signature": model_inputs.signature.name,
        "cold": job.cold or None,
    }
    return job.model_copy(update=defaults)


async def prepare_sweep(job: SweepJob, context: Context) -> Prepared:
    """If only some models reject a shape, a runtime or the dataset, the sweep is accepted and only those runs fail."""
    files, doubts = (
        context.by_text,
        list(output_checks.check_goals(job, job.budgets, has_usual_reference=True)),
    )
    await output_checks.check_reference(job, context)
    run_timeout_s = time_limit_s(job, "run_timeout_s", job.duration_s)
    generate = job.generate or generation.implied(context.files[ref] for ref in job.model_refs())
    job = job.model_copy(
        update={"run_timeout_s": run_timeout_s, "cold": job.cold or None, "generate": generate}
    )

    def expand() -> list[tuple[LatencyJob, ModelInputs]]:
        singles = (job_for(job, settings, files) for settings in job.sweep.combinations())
        return [(single, ModelInputs.of(single, files)) for single in singles]

    runs = await asyncio.to_thread(expand)
    for single, _ in runs:
        _check_runs(single, context, "run_timeout_s", job.run_timeout_s)
    _check_samples([single for single, _ in runs], context)
    distinct = {_inputs_key(each): model_inputs for each, model_inputs in runs}
    input_sets = dict(
        zip(distinct, await input_checks.completed(list(distinct.values()), context), strict=True)
    )
    for model_inputs in input_sets.values():
        _check_fit(job, model_inputs)
        # With one set of inputs, the check of loading below makes the plan.
        if job.pipeline and len(input_sets) > 1 and not runs[0][0].generate:
            planned(job.pipeline, model_inputs)
    loads = {(_inputs_key(each), each.runtime, each.generate, each.device): each for each, _ in runs}
    await _check_one_loads([(each, input_sets[key]) for (key, *_), each in loads.items()], context)
    defaults: dict[str, object] = {
        "name": job.name or " + ".join(dict.fromkeys(each.model.name for _, each in runs))[:255]
    }
    if "timeout_s" not in job.model_fields_set:
        defaults["timeout_s"] = len(runs) * job.run_timeout_s + _STARTING_S
    elif job.duration_s:
        time_limit_s(job, "timeout_s", len(runs) * job.duration_s)
    return Prepared(job.model_copy(update=defaults), [*doubts, *_repeated_models(job, context)])


def _inputs_key(job: LatencyJob) -> str:
    return repr((job.model, job.signature, job.inputs, job.dimensions))


async def _check_loading(job: LatencyJob, model_inputs: ModelInputs, context: Context) -> str:
    runtime = runtimes.runtime_for(model_inputs.facts.format, job.runtime)
    generation.check(job, model_inputs)
    await input_checks.check_shapes(model_inputs, context)
    if job.check:
        await output_checks.check_dataset(job.check, job.budgets, model_inputs, context)
    return runtime


async def _check_one_loads(runs: Sequence[tuple[LatencyJob, ModelInputs]], context: Context) -> None:
    refusals = []
    for job, model_inputs in runs:
        try:
            await _check_loading(job, model_inputs, context)
        except InvalidError as refusal:
            refusals.append(refusal)
        else:
            return
    raise refusals[0]


def _most_samples(job: LatencyJob) -> int:
    if job.generate:
        return (job.iterations or extent_of(job.generate).max_runs) * (job.generate.new_tokens - 1)
    return job.iterations or DEFAULT_EXTENT.max_runs


def _check_samples(jobs: Sequence[LatencyJob], context: Context) -> None:
    runs, each = len(jobs), max(map(_most_samples, jobs))
    if runs * each > (most := max(context.settings.max_job_samples, context.settings.max_iterations)):
        raise InvalidError(
            "too_many_iterations",
            f"iterations: {counted(runs, 'run')} of {each:,} make {runs * each:,} samples, past the limit of"
            f" {most:,} for one job; ask for fewer, split the sweep, or raise BENCHD_MAX_JOB_SAMPLES",
        )


def _repeated_models(job: SweepJob, context: Context) -> Iterator[Notice]:
    firsts: dict[str, str] = {}
    for ref in job.model_refs():
        if (first := firsts.setdefault(context.files[ref].sha256, ref.field)) != ref.field:
            yield Notice(
                code="identical_models",
                message=f"{ref.field} has the same bytes as {first}, and shows under one name with it;"
                " check which files were sent",
            )


def _check_runs(job: LatencyJob, context: Context, limit_field: str, limit_s: float) -> None:
    """The checks that need no model."""
    if job.cpu_masks and job.pool == LOCAL_POOL:
        masked(job.cpu_masks, context.prober.own_cpus, clusters())
    most = context.settings.max_iterations
    for field, runs in (("iterations", job.iterations and _most_samples(job)), ("warmup", job.warmup)):
        if runs and runs > most:
            raise InvalidError(
                "too_many_iterations",
                f"{field}: it is past the limit of {most:,} runs; ask for fewer, or raise BENCHD_MAX_ITERATIONS",
            )
    pause_s = 1 / job.rate_per_s if job.rate_per_s else (job.delay_ms or 0) / 1000
    if job.duration_s and pause_s >= window_s(job.duration_s):
        raise InvalidError(
            "invalid_job",
            f"duration_s: with {pause_s:g} s between runs, its first {window_s(job.duration_s):g} s would have none;"
            " raise it, or shorten the pauses",
        )
    for budget, field in (("slowdown_pct", "duration_s"), ("cold_start_ms", "cold")):
        if budget in job.budgets.limits() and not getattr(job, field):
            raise InvalidError("invalid_job", f"budgets.{budget}: only a job with `{field}` has it; set that")
    if (paused_s := pause_s * (job.iterations or 1)) >= limit_s:
        raise InvalidError(
            "invalid_job",
            f"{limit_field}: the pauses alone take {math.ceil(paused_s):,} s; raise it, or ask for fewer runs",
        )


def _check_fit(job: LatencySettings, model_inputs: ModelInputs) -> None:
    rank = len(model_inputs.shapes[0]) if model_inputs.shapes else 0
    if job.batch_axis >= rank:
        raise InvalidError(
            "invalid_batch_axis",
            f"batch_axis: the first input has {counted(rank, 'dimension')}; use an axis below that, or -1 for none",
        )
    if not runtimes.named(runtimes.runtime_for(model_inputs.facts.format)).default_delegate and (
        job.xnnpack or (isinstance(job, SweepJob) and job.sweep.xnnpack)
    ):
        raise InvalidError("invalid_job", "xnnpack: it is for TFLite models; leave it out")
    state = model_inputs.facts.state
    if job.reset_state and state and (state == State.RESOURCE_VARIABLES or model_inputs.signature.subgraph):
        raise InvalidError(
            "invalid_job",
            "reset_state: the runtime clears only the variable tensors of a main graph, which this state is not;"
            " leave it out, and read `first_call_ms` for a run that starts afresh",
        )
