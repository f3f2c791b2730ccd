"""When, where and on which model a row of CSV was measured."""

import json
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from app.analysis.series import Series
from app.formats.controls import escaped_json
from benchd import CompareJob, LatencyJob, Report, ScenarioJob, SweepJob
from benchd.compare import SIDES
from benchd.jobs import HASH_PREFIX


class Origin(NamedTuple):
    """Each field is a column."""

    created_at: str
    finished_at: str | None
    machine: str | None
    runtime: str | None
    runtime_version: str | None
    tags: str
    model: str | None
    model_sha256: str | None
    model_bytes: int | None
    suite: str | None
    rerun_of: str | None
    withdrawn: bool


def _model_files(report: Report) -> list[list[str | None]]:
    """For each series, the refs of its model and then of its weights. None stands for one that is not known."""
    job = report.job
    if isinstance(job, LatencyJob):
        return [[job.model, *job.external_data.values()]]
    if isinstance(job, CompareJob):
        sides = (job.sides.get(name) for name in (SIDES if report.result else ["candidate"]))
        return [[side.model, *side.external_data.values()] if side else [None] for side in sides]
    if isinstance(job, SweepJob):
        runs = job.sweep.combinations() if report.result else [{}]
        # Its `external_data` is that of all its models together.
        weights = [None] if job.external_data else []
        return [[run.get("model", job.model), *weights] for run in runs]
    if isinstance(job, ScenarioJob) and report.result:
        return [[model.graph, *model.external_data.values()] for model in job.models]
    return []


def _time(moment: datetime) -> str:
    """Always with microseconds, since pandas expects one form throughout a column."""
    return moment.isoformat(timespec="microseconds")


def origins(report: Report, series: Sequence[Series]) -> Iterator[Origin]:
    """One for each of the report's series."""
    files = {HASH_PREFIX + file.sha256: file for file in reversed(report.files)}
    models, tags = _model_files(report), escaped_json(json.dumps(report.tags, ensure_ascii=False))
    for at, each in enumerate(series):
        own = [files.get(ref or "") for ref in dict.fromkeys(models[at] if models else [None])]
        sizes, runtime = [file.size_bytes for file in own if file], each.figure("runtime")
        yield Origin(
            created_at=_time(report.created_at),
            finished_at=_time(report.finished_at) if report.finished_at else None,
            machine=report.machine.name if report.machine else None,
            runtime=runtime and runtime.name,
            runtime_version=runtime and runtime.version,
            tags=tags,
            model=own[0].name if own[0] else None,
            model_sha256=own[0].sha256 if own[0] else None,
            model_bytes=each.figure("model_bytes") or (sum(sizes) if all(own) else None),
            suite=report.suite,
            rerun_of=report.rerun_of,
            withdrawn=report.withdrawn,
        )
