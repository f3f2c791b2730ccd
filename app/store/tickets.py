"""A ticket lets one agent claim a lab's job. Temporal delivers tickets, but the job's row says which is valid."""

from typing import NamedTuple

import sqlalchemy as sa

from app.errors import ConflictError
from app.store import clock
from app.store.attempts import StoredAttempt, superseded
from app.store.database import Database
from app.store.machines import not_joined
from app.store.tables import jobs, machines
from app.store.transitions import IS_LAB_JOB, IS_QUEUED, IS_RUNNING, interrupt, locked, start
from benchd import MachineInfo, Status


class UnfinishedJob(NamedTuple):
    id: str
    pool: str
    priority: int


class Tickets:
    def __init__(self, database: Database, max_attempts: int) -> None:
        self._database, self._max_attempts = database, max_attempts

    async def unfinished(self) -> list[UnfinishedJob]:
        """The lab's jobs, in the order in which they should run."""
        query = sa.select(jobs.c.id, jobs.c.pool, jobs.c.priority).where(IS_QUEUED | IS_RUNNING, IS_LAB_JOB)
        rows = await self._database.rows(query.order_by(jobs.c.priority, jobs.c.seq))
        return [UnfinishedJob._make(row) for row in rows]

    async def has_succeeded(self, job_id: str) -> bool:
        status = sa.select(jobs.c.seq).where(jobs.c.id == job_id, jobs.c.status == Status.SUCCEEDED.value)
        return bool(await self._database.row(status))

    async def issue(self, job_id: str, ticket: str) -> bool:
        """Supersedes any earlier ticket and its attempt. False if the job has ended. It is safe to repeat."""
        async with self._database.write() as connection:
            job = next(iter(await locked(connection, jobs.c.id == job_id, IS_QUEUED | IS_RUNNING)), None)
            if job is None:
                return False
            if job.attempt_token and job.attempt_token.partition("/")[2] == ticket:
                return True
            may_run = job.status == Status.QUEUED or await interrupt(
                connection, job, f"the machine {job.machine_name} was lost", self._max_attempts
            )
            if may_run:
                await connection.execute(jobs.update().where(jobs.c.seq == job.seq).values(ticket=ticket))
        return may_run

    def attempt(self, session: str, job_id: str, ticket: str) -> StoredAttempt:
        return StoredAttempt(self._database, job_id, f"{session}/{ticket}", self._max_attempts)

    async def claim(self, session: str, job_id: str, ticket: str) -> None:
        """It is safe to repeat. An agent claims only when idle, so any other job on its machine has been lost."""
        async with self._database.write() as connection:
            query = sa.select(machines).where(machines.c.session == session).with_for_update()
            if (machine := (await connection.execute(query)).first()) is None:
                raise not_joined()
            in_pool, in_time = jobs.c.pool == machine.pool, ~clock.read().is_late
            job = next(iter(await locked(connection, jobs.c.id == job_id, in_pool, in_time)), None)
            if job and job.attempt_token == f"{session}/{ticket}":
                return
            if not job or job.ticket != ticket:
                raise superseded()
            if machine.draining:
                raise ConflictError("draining", "the machine is draining; `benchd machines resume` ends that")
            for other in await locked(connection, IS_RUNNING, in_pool, jobs.c.machine_name == machine.name):
                await interrupt(connection, other, f"the machine {machine.name} was lost", self._max_attempts)
            facts = MachineInfo.model_validate(machine.facts)
            await start(connection, job, facts.as_reported(), f"{session}/{ticket}")
