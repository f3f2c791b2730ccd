"""One attempt at a job, as the executor reports it to the database."""

import contextlib
from collections.abc import AsyncIterator
from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from app.errors import ConflictError
from app.host.messages import Progress
from app.messages import JobPayload, Outcome
from app.store import transitions
from app.store.catalog import Catalog
from app.store.changes import QUEUE
from app.store.costs import Costs
from app.store.database import Database, announce
from app.store.profiles import read_profiles
from app.store.tables import job_files, jobs
from benchd import FileInfo, Kind, Status, parse_job
from benchd.jobs import LOCAL_POOL


def superseded() -> ConflictError:
    return ConflictError(
        "superseded", "the job is not this attempt's: it has ended, or has been given to another"
    )


class StoredAttempt:
    """Every write names the attempt's token, so one that has been superseded raises ConflictError instead."""

    def __init__(self, database: Database, job_id: str, token: str, max_attempts: int) -> None:
        self.job_id = job_id
        self._database = database
        self._max_attempts = max_attempts
        self._current = sa.and_(jobs.c.id == job_id, jobs.c.attempt_token == token)

    async def payload(self, max_records: int) -> JobPayload:
        (row,) = await self._database.rows(sa.select(jobs).where(jobs.c.id == self.job_id))
        job, catalog = parse_job(row.job), Catalog(self._database)
        files = [FileInfo.model_validate(file) for file in row.files]
        blobs = [await catalog.by_hash(file.sha256) for file in files]
        return JobPayload(
            job,
            [(file, blob.facts if blob else None) for file, blob in zip(files, blobs, strict=True)],
            max_records,
            await read_profiles(self._database, row.pool, [file.sha256 for file in files]),
            await Costs(self._database).transfers(row.pool) if job.kind == Kind.SCENARIO else {},
        )

    async def hashes(self) -> set[str]:
        """The hashes of the job's files. Empty once this attempt no longer holds the job."""
        query = sa.select(job_files.c.sha256).join_from(job_files, jobs).where(self._current)
        return {row.sha256 for row in await self._database.rows(query)}

    @contextlib.asynccontextmanager
    async def _write(self) -> AsyncIterator[tuple[AsyncConnection, sa.Row[Any]]]:
        """The transaction, with the job's row."""
        async with self._database.write() as connection:
            if not (held := await transitions.locked(connection, self._current)):
                raise superseded()
            yield connection, held[0]

    async def report(self, progress: Progress, log: bytes) -> None:
        async with self._write() as (connection, job):
            await transitions.update(connection, job, progress=progress.fraction, stage=progress.stage)
            await transitions.append_log(connection, job, log)

    async def finish(self, outcome: Outcome, log: bytes) -> None:
        async with self._write() as (connection, job):
            await transitions.append_log(connection, job, log)
            status = Status.FAILED if outcome.error else Status.SUCCEEDED
            await transitions.finish(connection, job, status, outcome)

    async def release(self, fault: str | None = None) -> None:
        async with self._write() as (connection, job):
            if fault:
                await transitions.interrupt(connection, job, fault, self._max_attempts, is_explained=True)
            else:
                who = "server" if job.pool == LOCAL_POOL else "agent"
                await transitions.requeue(connection, job, f"the {who} was stopped")
            announce(connection, QUEUE)

    async def is_held(self) -> bool:
        return bool(await self._database.row(sa.select(jobs.c.seq).where(self._current)))

    async def superseded(self) -> None:
        with self._database.changes.watch(self.job_id) as changed:
            while await self.is_held() and not self._database.changes.closed:
                await changed()
