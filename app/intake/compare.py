"""Finds a comparison's baseline, and validates each side against its model."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from app.errors import InvalidError, NotFoundError, about
from app.intake import latency, output_checks
from app.intake.context import Context, Prepared
from app.intake.parts import Part
from app.store.filters import JobFilter
from app.store.reports import Reports
from benchd import Budgets, Check, CompareJob, Device, Kind, LatencyJob, Notice, Report, Status
from benchd.compare import SIDES, ByReport, Side
from benchd.fields import quote

_UNUSED = "iterations", "profiling_level", "warmup", "check"


def with_parts(document: Mapping[str, Any], parts: Sequence[Part]) -> dict[str, Any]:
    """A part named `baseline` or `candidate` is the model of that side, unless the job names another."""
    document, sent = dict(document), {part.field for part in parts if part.filename is not None}
    if document.get("kind") or document.keys() & {"model", "models", "sweep"}:
        sent = sent if str(document.get("kind")).lower() == Kind.COMPARE else set()
    for name in sent.intersection(SIDES):
        if isinstance(side := document.get(name, {}), dict) and not side.keys() & {"report", "latest"}:
            document[name] = {"model": name, **side}
    return document


async def with_baseline(job: CompareJob, name: str, reports: Reports) -> tuple[CompareJob, list[Notice]]:
    """Fills in the baseline from the report that the job points to. `name` is the job's default name."""
    if isinstance(baseline := job.baseline, Side):
        return job, []
    found: Report | None
    if isinstance(baseline, ByReport):
        lack = f"there is no report {quote(baseline.report)}"
        try:
            found = (await reports.get(baseline.report)).report
        except NotFoundError:
            found = None
    else:
        name, tags = baseline.latest.name or job.name or name, baseline.latest.tags
        lack = (
            f"this pool has no latency job that succeeded, and no comparison that passed, named {quote(name)}"
            f" with the tags {tags}"
        )
        found = await reports.latest_baseline(
            JobFilter(Status.SUCCEEDED, pool=job.pool, name=name, tags=tags)
        )
    if not found:
        if job.allow_missing_baseline:
            return job, [Notice(code="missing_baseline", message=f"nothing was compared: {lack}")]
        raise InvalidError(
            "missing_baseline", f"baseline: {lack}; run one first, or set `allow_missing_baseline`"
        )
    if not isinstance(found.job, LatencyJob | CompareJob):
        raise InvalidError(
            "invalid_baseline",
            f"baseline.report: a {found.kind} job has no one model to run again; name a latency or compare job",
        )
    side = found.job.candidate if isinstance(found.job, CompareJob) else Side.of(found.job)
    side = side.model_copy(update={"check": Check()})  # Its report has the result of its own check.
    return job.model_copy(update={"baseline": side, "baseline_report": found.id}), []


async def prepare(job: CompareJob, context: Context) -> Prepared:
    job.check_distinct({ref: (file.path, file.name) for ref, file in context.files.items()})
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
    if "timeout_s" not in job.model_fields_set:
        fields["timeout_s"] = job.timeout_s + job.max_time_s
    elif job.timeout_s <= job.max_time_s:
        raise InvalidError(
            "invalid_job",
            f"timeout_s: it would end the {job.max_time_s:g} s of `max_time_s`; raise it, or lower that",
        )
    job = job.model_copy(update=fields)
    by_content = job.pinned({ref: file.sha256 for ref, file in context.files.items()})
    return Prepared(job, [*doubts, *_doubts(by_content)])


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
