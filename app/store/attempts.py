"""One attempt at a job, as the executor reports it to the database."""

import contextlib
from collections.abc import AsyncIterator
from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from app.engine.messages import Outcome, Progress
from app.store import transitions
from app.store.changes import QUEUE, Changes
from app.store.database import Database
from app.store.tables import jobs
from benchd import FileInfo, Status, parse_job


class StoredAttempt:
    """Every write names the attempt's token, so one that has been superseded changes nothing."""

    def __init__(self, database: Database, changes: Changes, job: sa.Row[Any], token: str) -> None:
        self.job_id: str = job.id
        self.job = parse_job(job.job)
        self.files = [FileInfo.model_validate(file) for file in job.files]
        self._database = database
        self._changes = changes
        self._current = sa.and_(jobs.c.seq == job.seq, jobs.c.attempt_token == token)

    @contextlib.asynccontextmanager
    async def _write(self) -> AsyncIterator[tuple[AsyncConnection, list[sa.Row[Any]]]]:
        """The transaction, with the job's row if this attempt still holds it."""
        async with self._database.write() as connection:
            yield connection, await transitions.locked(connection, self._current)
        self._changes.announce(self.job_id)

    async def report(self, progress: Progress, log: bytes) -> None:
        async with self._write() as (connection, held):
            for job in held:
                await transitions.update(connection, job, progress=progress.fraction, stage=progress.stage)
                await transitions.append_log(connection, job, log)

    async def finish(self, outcome: Outcome, log: bytes) -> None:
        async with self._write() as (connection, held):
            for job in held:
                await transitions.append_log(connection, job, log)
                await transitions.finish(
                    connection, job, Status.FAILED if outcome.error else Status.SUCCEEDED, outcome
                )

    async def release(self) -> None:
        async with self._write() as (connection, held):
            for job in held:
                await transitions.requeue(connection, job, "the server was stopped")
        self._changes.announce(QUEUE)

    async def superseded(self) -> None:
        with self._changes.watch(self.job_id) as watch:
            while await self._database.row(sa.select(jobs.c.seq).where(self._current)):
                await watch.wait()
