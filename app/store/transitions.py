"""The only ways in which a job's row may change. The row alone decides the job's state."""

import asyncio
from datetime import timedelta
from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from app.analysis.budgets import check_budgets, has_passed
from app.analysis.conformity import about_emulation
from app.analysis.thresholds import check_thresholds
from app.analysis.unchecked import about_unchecked
from app.messages import Outcome
from app.store import clock
from app.store.costs import write_calibrations, write_measurements
from app.store.database import Database, announce
from app.store.profiles import write_profiles
from app.store.samples import write_samples
from app.store.tables import job_logs, jobs, now, run_profiles
from app.wording import counted
from benchd import Budgets, Machine, Notice, Status
from benchd.compare import SIDES, Thresholds
from benchd.jobs import LOCAL_POOL

TRANSITIONS = {
    Status.QUEUED: {Status.RUNNING, Status.FAILED, Status.CANCELLED},
    Status.RUNNING: {Status.QUEUED, Status.SUCCEEDED, Status.FAILED, Status.CANCELLED},
}
"""A finished job never changes its status."""
IS_LAB_JOB = (jobs.c.pool != LOCAL_POOL) & jobs.c.owner.is_(None)
IS_QUEUED, IS_RUNNING = jobs.c.status == Status.QUEUED.value, jobs.c.status == Status.RUNNING.value
_ITERATIONS = {"iteration_ms": True}
_SAMPLE_FIELDS: Any = {
    **_ITERATIONS,
    **dict.fromkeys(SIDES, _ITERATIONS),
    "runs": {"__all__": {**_ITERATIONS, "result": _ITERATIONS}},
}
"""Where a result holds raw samples. They are stored in a table of their own."""


async def locked(connection: AsyncConnection, *conditions: sa.ColumnElement[bool]) -> list[sa.Row[Any]]:
    """Rows that no other transaction can change until this one ends."""
    query = sa.select(jobs).where(*conditions).order_by(jobs.c.seq).with_for_update()
    return list(await connection.execute(query))


async def update(connection: AsyncConnection, job: sa.Row[Any], **values: Any) -> None:
    await connection.execute(
        jobs.update().where(jobs.c.seq == job.seq).values(revision=jobs.c.revision + 1, **values)
    )
    announce(connection, job.id)


async def explain_wait(
    database: Database, which: sa.ColumnElement[bool], stage: sa.ColumnElement[Any]
) -> None:
    """Sets the `stage` of queued jobs. If that is up to date already, it writes nothing."""
    outdated = sa.select(jobs.c.seq).where(IS_QUEUED, which, jobs.c.stage.is_distinct_from(stage))
    if await database.row(outdated.limit(1)):
        free = outdated.with_for_update(skip_locked=True).correlate(None)
        change = jobs.update().where(jobs.c.seq.in_(free)).values(stage=stage, revision=jobs.c.revision + 1)
        async with database.write() as connection:
            announce(connection, *await connection.scalars(change.returning(jobs.c.id)))


async def move(connection: AsyncConnection, job: sa.Row[Any], to: Status, **values: Any) -> None:
    """`job` must be locked. Any move supersedes the attempt that held it."""
    if to not in TRANSITIONS.get(Status(job.status), ()):
        raise ValueError(f"job {job.id} cannot go from {job.status} to {to}")
    reading = clock.read()
    changed = dict(reading.adjusted(job), status=to.value, attempt_token=None, ticket=None, stage=None)
    if to == Status.RUNNING:
        changed |= {"started_at": reading.now, "start_by": None}
    elif to == Status.QUEUED:
        changed["started_at"] = None
        if job.pool != LOCAL_POOL:  # Its pool may have no machine left.
            changed["start_by"] = reading.now + timedelta(seconds=job.job["queue_timeout_s"])
    else:
        changed["finished_at"] = reading.now
    await update(connection, job, **changed | values)


async def append_log(connection: AsyncConnection, job: sa.Row[Any], data: bytes) -> None:
    if data:
        await connection.execute(job_logs.insert().values(job=job.seq, data=data))


async def note(connection: AsyncConnection, job: sa.Row[Any], message: str) -> None:
    """Adds a line of the service's own to a job's log."""
    await append_log(connection, job, f"[benchd {now():%Y-%m-%dT%H:%M:%SZ}] {message}\n".encode())


def ended(code: str, message: str) -> Outcome:
    return Outcome(error=Notice(code=code, message=message))


async def start(connection: AsyncConnection, job: sa.Row[Any], machine: Machine, token: str) -> None:
    await move(
        connection,
        job,
        Status.RUNNING,
        stage="starting",
        attempts=job.attempts + 1,
        attempt_token=token,
        machine_name=machine.name,
        machine=machine.model_dump(mode="json"),
    )
    await note(connection, job, f"attempt {job.attempts + 1} started on {machine.name}")


async def interrupt(
    connection: AsyncConnection,
    job: sa.Row[Any],
    cause: str,
    max_attempts: int,
    *,
    is_explained: bool = False,
) -> bool:
    """Ends an attempt that has no outcome. Returns whether the job gets another."""
    if gets_retry := bool(job.interruptions + 1 < max_attempts):
        await requeue(connection, job, cause, interruptions=job.interruptions + 1)
    else:
        message = (
            f"{cause} (the last of {counted(max_attempts, 'attempt')})"
            if is_explained
            else f"{cause} in the last of {counted(max_attempts, 'attempt')}, none of which ended, so the job"
            " may be the cause; check the system's log for a lack of memory or power"
        )
        await finish(connection, job, Status.FAILED, ended("interrupted", message))
    return gets_retry


async def requeue(connection: AsyncConnection, job: sa.Row[Any], reason: str, **values: Any) -> None:
    await note(connection, job, f"{reason}; queued again")
    await move(connection, job, Status.QUEUED, progress=0, machine_name=None, machine=None, **values)


async def finish(connection: AsyncConnection, job: sa.Row[Any], to: Status, outcome: Outcome) -> None:
    """Writes the final state, the result and its samples together."""
    checks = check_budgets(Budgets.model_validate(job.job["budgets"]), outcome.result)
    checks += check_thresholds(Thresholds.model_validate(job.job.get("thresholds_pct", {})), outcome.result)
    machine = outcome.machine or (
        job.machine and Machine.model_validate({**job.machine, "background_load": outcome.background_load})
    )
    warnings = [*about_emulation(machine), *outcome.warnings, *about_unchecked(job.job, outcome.result)]
    await move(
        connection,
        job,
        to,
        progress=1 if to == Status.SUCCEEDED else job.progress,
        machine=machine and machine.model_dump(mode="json"),
        warnings=job.warnings + [warning.model_dump() for warning in warnings],
        error=outcome.error and outcome.error.model_dump(),
        budgets=[check.model_dump() for check in checks],
        passed=has_passed(outcome.result, checks),
        result=outcome.result and outcome.result.model_dump(mode="json", exclude=_SAMPLE_FIELDS),
    )
    await write_samples(connection, job.seq, outcome.samples)
    await write_profiles(connection, job.pool, outcome.profiles, outcome.conduct)
    await write_measurements(connection, job.pool, outcome.costs)
    await write_calibrations(connection, job.pool, outcome.calibrations)
    for run, profile in outcome.run_profiles.items():
        document = await asyncio.to_thread(profile.model_dump, mode="json")
        row = {"job": job.seq, "run": run, "operators": len(profile.operators), "profile": document}
        await connection.execute(run_profiles.insert().values(row))
    await note(connection, job, f"{to}: {outcome.error.message}" if outcome.error else to)
