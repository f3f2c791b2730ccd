"""Takes reports out of history: for a time by withdrawing them, or for good by deleting them."""

from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from app.errors import ConflictError
from app.store.database import Database, announce
from app.store.reports import locked_job
from app.store.tables import deleted_jobs, jobs, now
from app.store.transitions import update
from benchd import Status


def unused_key(connection: AsyncConnection) -> dict[str, Any]:
    """The `seq` of a new job, where the database cannot be left to choose it.

    SQLite would give the key of a deleted newest job to the next one. A cursor, or a pruning that has chosen its
    jobs, would then take the new job for the old.
    """
    if connection.dialect.name != "sqlite":
        return {}
    highest = (
        sa.select(sa.func.coalesce(sa.func.max(key), 0)).scalar_subquery()
        for key in (jobs.c.seq, deleted_jobs.c.job)
    )
    return {"seq": sa.func.max(*highest) + 1}


class Removal:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def set_withdrawn(self, job_id: str, *, withdrawn: bool) -> None:
        """Doing it again changes nothing."""
        async with self._database.write() as connection:
            if (job := await locked_job(connection, job_id)).withdrawn != withdrawn:
                await update(connection, job, withdrawn=withdrawn)

    async def delete(self, job_id: str) -> None:
        """Its samples, log, profiles, tags and hold on its files go with its row."""
        async with self._database.write() as connection:
            job = await locked_job(connection, job_id)
            if not Status(job.status).finished:
                raise ConflictError("not_finished", f"the job is still {job.status}; cancel it first")
            await connection.execute(jobs.delete().where(jobs.c.seq == job.seq))
            await connection.execute(deleted_jobs.insert().values(id=job.id, job=job.seq, deleted_at=now()))
            announce(connection, job_id)
