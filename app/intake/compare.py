"""Finds a comparison's baseline, and validates each side against its model."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from app.errors import InvalidError, about
from app.intake import generation, latency, output_checks
from app.intake.baselines import measured_side
from app.intake.context import Context, Prepared
from app.intake.durations import time_limit_s
from app.intake.parts import Part
from benchd import Budgets, Check, CompareJob, Device, Kind, Notice, Report
from benchd.compare import SIDES, ByLatest, Side

_UNUSED = "iterations", "profiling_level", "warmup", "check", "duration_s"


def with_parts(document: Mapping[str, Any], parts: Sequence[Part]) -> dict[str, Any]:
    """A part named `baseline` or `candidate` is the model of that side, unless the job names another."""
    document, sent = dict(document), {part.field for part in parts if part.filename is not None}
    if document.get("kind") or document.keys() & {"model", "models", "sweep"}:
        sent = sent if str(document.get("kind")).lower() == Kind.COMPARE else set()
    for name in sent.intersection(SIDES):
        if isinstance(side := document.get(name, {}), dict) and not side.keys() & {"report", "latest"}:
            document[name] = {"model": name, **side}
    return document


def with_baseline(job: CompareJob, report: Report) -> CompareJob:
    if report.withdrawn or report.rerun_of:
        cause = (
            "was withdrawn; restore it, or name another"
            if report.withdrawn
            else f"is a rerun; name its original, {report.rerun_of}"
        )
        raise InvalidError("invalid_baseline", f"baseline.report: {report.id} {cause}")
    # The baseline's report has the results of its check and its sustained run.
    side = measured_side(report).model_copy(update={"check": Check(), "duration_s": None})
    fields = {"baseline": side, "baseline_report": report.id}
    is_by_path = isinstance(job.baseline, ByLatest) and not job.baseline.latest.name
    return job.model_copy(update=fields | ({"name": report.name} if is_by_path else {}))


async def prepare(job: CompareJob, context: Context) -> Prepared:
    job.check_distinct({ref: (file.path, file.name) for ref, file in context.files.items()})
    implied = generation.implied(context.files[side.refs(name)[0]] for name, side in job.sides.items())
    job = generation.on_both_sides(_with_like_loads(job), implied)
    fields: dict[str, Any] = {}
    doubts: list[Notice] = []
    for name, side in job.sides.items():
        own = context.only(side.refs(name))
        is_candidate = name == "candidate"
        budgets = job.budgets if is_candidate else Budgets()
        with about(name):
            doubts += output_checks.check_goals(
                side, budgets, has_usual_reference=is_candidate or side.device != Device.CPU
            )
            single = await latency.completed(
                side.job().model_copy(update={"pool": job.pool, "budgets": budgets}), own
            )
        fields[name] = Side.of(single)
        fields.setdefault("name", job.name or single.name)
    if isinstance(job.baseline, Side) and job.baseline.duration_s:
        raise InvalidError(
            "invalid_job", "baseline.duration_s: only the candidate makes a sustained run; set it there alone"
        )
    source = "`max_time_s` and `duration_s`" if job.candidate.duration_s else "`max_time_s`"
    fields["timeout_s"] = time_limit_s(
        job, "timeout_s", job.max_time_s + (job.candidate.duration_s or 0), source
    )
    job = job.model_copy(update=fields)
    by_content = job.pinned({ref: file.sha256 for ref, file in context.files.items()})
    return Prepared(job, [*doubts, *_doubts(by_content)])


def _with_like_loads(job: CompareJob) -> CompareJob:
    """A stored baseline is run again, so it can load as the candidate does."""
    if not isinstance(job.baseline, Side) or bool(job.baseline.cold) == bool(job.candidate.cold):
        return job
    if not job.baseline_report:
        raise InvalidError(
            "invalid_job", "cold: a cold load cannot be compared with a warm one; set it on both sides"
        )
    return job.model_copy(update={"baseline": job.baseline.model_copy(update={"cold": job.candidate.cold})})


def _doubts(job: CompareJob) -> Iterator[Notice]:
    old, new = job.baseline, job.candidate
    if not isinstance(old, Side):
        return
    differing = [
        field
        for field in Side.model_fields
        if field not in _UNUSED and getattr(old, field) != getattr(new, field)
    ]
    if not differing:
        yield Notice(
            code="identical_sides",
            message="the two sides have the same model and settings; check which files were sent",
        )
    if job.baseline_report and (
        settings := [field for field in differing if field not in ("model", "external_data")]
    ):
        message = (
            f"the baseline keeps its report's {', '.join(settings)}, so the change is not the model's alone"
        )
        yield Notice(code="different_settings", message=message)
    if old.model != new.model and old.external_data.items() & new.external_data.items():
        message = (
            "the two models load the same file of weights; if each has its own, name it in `external_data`"
        )
        yield Notice(code="shared_weights", message=message)
