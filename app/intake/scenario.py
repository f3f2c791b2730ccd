"""Validates a scenario against its models and the machine, and fills in the defaults that depend on them."""

import asyncio

from app.errors import InvalidError, TooLargeError, about
from app.formats.band_profile import BandProfile
from app.host.cpus import clusters_of
from app.intake import input_checks
from app.intake.context import Context, Prepared
from app.intake.durations import time_limit_s
from app.kinds.scenario import demand
from app.kinds.scenario.layout import WorkerLayout, lay_out_workers
from app.measure.inputs import ModelInputs
from app.messages import LocalFile
from app.models import named
from app.store.profiles import read_profiles
from benchd import Notice, ScenarioJob
from benchd.fields import Spec, nearest, quote, suggest
from benchd.jobs import base_name
from benchd.scenario import MAX_FRAME_REQUESTS, ExecutionMode, ScenarioModel, WorkerSpec

MAX_FILE_BYTES = 16 * 2**20
"""Of a workload or a profile, which are read whole."""
_LEVELS: dict[str, type[Spec]] = {"models": ScenarioModel, "workers": WorkerSpec}


async def prepare(job: ScenarioJob, context: Context) -> Prepared:
    job.check_distinct({ref: file.path for ref, file in context.files.items()})
    _check_formats(job, context)
    models = [
        model.model_copy(
            update={"name": model.name or (context.files[ref].name if ref.sha256 else model.graph)}
        )
        for ref, model in zip(job.model_refs(), job.models, strict=True)
    ]
    name = job.name or " + ".join(dict.fromkeys(base_name(model.label) for model in models))[:255]
    is_timed = not job.simulate and job.execution_mode != ExecutionMode.WORKLOAD
    running_s = job.running_time_ms / 1000 if is_timed else None
    limit_s = time_limit_s(job, "timeout_s", running_s, "`running_time_ms`")
    job = job.model_copy(update={"models": models, "name": name, "timeout_s": limit_s})
    file = await asyncio.to_thread(_read_profile, job, context)
    layout = await _layout(job, context, file)
    if job.simulate:
        _check_described(job)
        if not (file or all(worker.described for worker in layout.workers)):
            await _check_measured(job, context)
    for at, model in enumerate(job.models):
        with about(f"models[{at}]"):
            model_inputs = ModelInputs(
                context.by_text[model.graph], model, context.by_text, job.fill, job.seed
            )
            await input_checks.check_shapes(
                (await input_checks.completed([model_inputs], context))[0], context
            )
    await asyncio.to_thread(_check_load, job, context)
    return Prepared(job, [*_ignored_keys(job), *_unused_operators(job, context)])


def _check_formats(job: ScenarioJob, context: Context) -> None:
    for ref in job.model_refs():
        if (format := named(context.files[ref].model_facts.format)).keeps_cache:
            raise InvalidError(
                "wrong_format",
                f"{ref.field}: a scenario's request is one run, and a {format.title} model generates sequences;"
                " time it in a latency job or a sweep",
            )


async def _layout(job: ScenarioJob, context: Context, file: BandProfile | None) -> WorkerLayout:
    """Any phone or board of the pool may get the job, so it must fit the CPUs of each."""
    devices, cpus = await context.hardware(job.pool)
    layouts = [
        lay_out_workers(job, devices, frozenset(each.cpus), file=file, by_cluster=clusters_of(each.tops_khz))
        for each in await context.phones(job.pool)
    ]
    return layouts[0] if layouts else lay_out_workers(job, devices, cpus, file=file)


def _check_described(job: ScenarioJob) -> None:
    names = [name for model in job.models for name in (model.label, base_name(model.label))]
    for at, worker in enumerate(job.workers):
        if stray := [name for name in worker.profile_us if name not in names]:
            cause = f"no model is named {quote(stray[0])}; {suggest(stray[0], dict.fromkeys(names))}"
            raise InvalidError("invalid_job", f"workers[{at}].profile_us: {cause}")


async def _check_measured(job: ScenarioJob, context: Context) -> None:
    hashes = [context.files[ref].sha256 for ref in job.model_refs()]
    measured = {key.model for key in await read_profiles(context.store.database, job.pool, hashes)}
    for model, sha256 in zip(job.models, hashes, strict=True):
        if sha256 not in measured:
            raise InvalidError(
                "no_measurements",
                f"simulate: the pool {quote(job.pool)} has no profile of {model.label}; {demand.FIRST_RUN}",
            )


def _own_files(context: Context) -> dict[str, LocalFile]:
    return {ref.text: file for ref, file in context.files.items() if ref.kind == "file"}


def _read_profile(job: ScenarioJob, context: Context) -> BandProfile | None:
    for ref, file in context.files.items():
        if ref in job.own_refs() and file.path.stat().st_size > MAX_FILE_BYTES:
            raise TooLargeError("too_large", f"{ref.field}: it is past the limit of {MAX_FILE_BYTES:,} bytes")
    return demand.profile_file(job, _own_files(context))


def _check_load(job: ScenarioJob, context: Context) -> None:
    frames = demand.frames_of(job, _own_files(context))
    if sum(step.size for step in frames[0].values()) > MAX_FRAME_REQUESTS:
        raise InvalidError(
            "too_many_requests", f"batch_size: a frame may hold {MAX_FRAME_REQUESTS:,} requests; lower it"
        )
    if demand.known_requests(job, frames) > (limit := context.settings.max_iterations):
        raise InvalidError(
            "too_many_requests",
            f"the scenario releases more than the {limit:,} requests that can be stored; shorten it,"
            " lengthen `period_ms`, or raise BENCHD_MAX_ITERATIONS",
        )


def _ignored_keys(job: ScenarioJob) -> list[Notice]:
    notices = []
    for path in job.ignored_keys:
        level = _LEVELS.get(path.partition("[")[0], ScenarioJob)
        meant = nearest(path.rpartition("].")[2], level.model_fields, cutoff=0.75)
        hint = f"; did you mean {quote(meant)}?" if meant else ""
        notices.append(Notice(code="unknown_key", message=f"the key {quote(path)} has no effect{hint}"))
    return notices


def _unused_operators(job: ScenarioJob, context: Context) -> list[Notice]:
    facts = (context.files[ref].model_facts for ref in job.model_refs())
    used = {operator.type.upper() for each in facts for operator in each.operators}
    lacking = {
        op.upper() for worker in job.workers if worker.emulate for op in worker.emulate.unsupported_ops
    }
    if not (unused := sorted(lacking - used)):
        return []
    message = f"no model uses {', '.join(unused)}, so lacking it changes nothing; GET /models lists operators"
    return [Notice(code="unused_operator", message=message)]
