"""Changing jobs: adding, claiming, cancelling, expiring and recovering them."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

import sqlalchemy as sa

from app.engine.messages import Outcome
from app.errors import ConflictError, InvalidError
from app.store.attempts import StoredAttempt
from app.store.changes import QUEUE, Changes
from app.store.database import Database, upsert
from app.store.files import FileStore
from app.store.reports import unknown_job
from app.store.tables import job_files, job_tags, jobs, now, pools
from app.store.transitions import finish, locked, move, note, requeue
from benchd import FileInfo, Job, Machine, Notice, Status

_QUEUED, _RUNNING = jobs.c.status == Status.QUEUED.value, jobs.c.status == Status.RUNNING.value


@dataclass(frozen=True)
class Idempotency:
    key: str
    request_hash: str


def _ended(code: str, message: str) -> Outcome:
    return Outcome(error=Notice(code=code, message=message))


class Queue:
    def __init__(self, database: Database, changes: Changes, files: FileStore, private: bool) -> None:
        """A private server alone runs the jobs that it adds, and runs no others."""
        self._database = database
        self._changes = changes
        self._files = files
        self._owner = files.process_id if private else None

    async def replayed(self, idempotency: Idempotency) -> str | None:
        """The id of the job that an earlier request with this key made."""
        query = sa.select(jobs.c.id, jobs.c.request_hash).where(jobs.c.idempotency_key == idempotency.key)
        row = await self._database.row(query)
        if row and row.request_hash != idempotency.request_hash:
            raise InvalidError(
                "idempotency_key_reused",
                f"Idempotency-Key: it made job {row.id} from a different request; use a new key",
            )
        return row.id if row else None

    async def add(
        self,
        job: Job,
        files: Sequence[FileInfo],
        warnings: Sequence[Notice] = (),
        idempotency: Idempotency | None = None,
        outcome: Outcome | None = None,
    ) -> str:
        """With its `outcome` it has succeeded at once, in a pool that is made if need be."""
        job_id, created_at = str(uuid.uuid4()), now()
        async with self._database.write() as connection:
            if outcome:
                await connection.execute(
                    upsert(connection, pools).values(name=job.pool).on_conflict_do_nothing()
                )
            insert = upsert(connection, jobs).values(
                id=job_id,
                kind=job.kind.value,
                name=job.name,
                pool=job.pool,
                priority=job.priority,
                job=job.model_dump(mode="json"),
                files=[file.model_dump() for file in files],
                owner=self._owner,
                idempotency_key=idempotency and idempotency.key,
                request_hash=idempotency and idempotency.request_hash,
                status=(Status.RUNNING if outcome else Status.QUEUED).value,
                started_at=created_at if outcome else None,
                revision=0,
                progress=0,
                attempts=0,
                interruptions=0,
                created_at=created_at,
                start_by=created_at + timedelta(seconds=job.queue_timeout_s),
                warnings=[warning.model_dump() for warning in warnings],
                budgets=[],
            )
            seq = await connection.scalar(
                insert.on_conflict_do_nothing(index_elements=["idempotency_key"]).returning(jobs.c.seq)
            )
            if seq is not None:
                named = [{"job": seq, "sha256": file.sha256, "name": file.name} for file in files]
                tags = [{"job": seq, "key": key, "value": value} for key, value in job.tags.items()]
                for table, rows in ((job_files, named), (job_tags, tags)):
                    if rows:
                        await connection.execute(table.insert(), rows)
                if outcome:
                    (row,) = await locked(connection, jobs.c.seq == seq)
                    await finish(connection, row, Status.SUCCEEDED, outcome)
        self._changes.announce(QUEUE)
        # Without a row of its own, a request with the same key won the race.
        return (await self.replayed(idempotency) if idempotency and seq is None else None) or job_id

    def _mine(self, pool: str) -> sa.ColumnElement[bool]:
        return sa.and_(_QUEUED, jobs.c.pool == pool, jobs.c.owner == self._owner)

    async def has_work(self, pool: str) -> bool:
        """Whether there is a job to claim, or a running one that may need recovery."""
        running = sa.and_(_RUNNING, jobs.c.pool == pool)
        return bool(
            await self._database.row(sa.select(jobs.c.seq).where(self._mine(pool) | running).limit(1))
        )

    async def claim(self, machine: Machine) -> StoredAttempt | None:
        """Call it only while holding the machine's lock."""
        token = f"{self._files.process_id}:{uuid.uuid4().hex}"
        busy = sa.and_(_RUNNING, jobs.c.pool == machine.pool, jobs.c.machine_name == machine.name)
        in_time = jobs.c.start_by.is_(None) | (jobs.c.start_by > now())
        query = sa.select(jobs).where(self._mine(machine.pool), in_time).order_by(jobs.c.priority, jobs.c.seq)
        async with self._database.write() as connection:
            if await connection.scalar(sa.select(jobs.c.seq).where(busy)):
                return None
            job = (await connection.execute(query.limit(1).with_for_update(skip_locked=True))).first()
            if job is None:
                return None
            await move(
                connection,
                job,
                Status.RUNNING,
                stage="starting",
                attempts=job.attempts + 1,
                attempt_token=token,
                machine_name=machine.name,
                machine=machine.model_dump(mode="json"),
                start_by=None,
                started_at=now(),
            )
            await note(connection, job, f"attempt {job.attempts + 1} started on {machine.name}")
        self._changes.announce(job.id)
        return StoredAttempt(self._database, self._changes, job, token)

    async def recover(self, pool: str, max_attempts: int) -> None:
        """Call it only while holding the lock of the pool's one machine: then nothing really runs."""
        async with self._database.write() as connection:
            running = await locked(connection, _RUNNING, jobs.c.pool == pool)
            interrupted = [job for job in running if not self._runs_elsewhere(job.attempt_token)]
            for job in interrupted:
                if job.interruptions + 1 < max_attempts:
                    await requeue(connection, job, "the server died", interruptions=job.interruptions + 1)
                else:
                    message = (
                        f"the server died in each of {max_attempts} attempts, so the job may be the cause;"
                        " check the system's log for a lack of memory or power"
                    )
                    await finish(connection, job, Status.FAILED, _ended("interrupted", message))
        self._changes.announce(*(job.id for job in interrupted))

    def _runs_elsewhere(self, attempt_token: str) -> bool:
        """Only if the lock file was deleted, or if two servers were given different ones."""
        process_id = attempt_token.partition(":")[0]
        return process_id != self._files.process_id and self._files.is_alive(process_id)

    async def cancel(self, job_id: str) -> None:
        """Cancelling again changes nothing. A running job's executor sees the row and kills it."""
        async with self._database.write() as connection:
            job = next(iter(await locked(connection, jobs.c.id == job_id)), None)
            if job is None:
                raise unknown_job(job_id)
            if job.status in (Status.SUCCEEDED, Status.FAILED):
                raise ConflictError(
                    "job_finished", f"the job has {job.status} already, and cannot be cancelled"
                )
            if job.status != Status.CANCELLED:
                await finish(
                    connection, job, Status.CANCELLED, _ended("cancelled", "it was cancelled on request")
                )
        self._changes.announce(job_id)

    async def expire(self) -> None:
        """Ends jobs that have waited too long, or whose private server has gone."""
        unfinished, late = _QUEUED | _RUNNING, _QUEUED & (jobs.c.start_by <= now())
        # One query while all is well, since this also runs beside measurements.
        suspects = sa.select(jobs.c.owner).where(late | (unfinished & jobs.c.owner.is_not(None))).distinct()
        for (owner,) in await self._database.rows(suspects):
            if owner and not self._files.is_alive(owner):
                outcome = _ended("abandoned", "the `benchd run` that submitted it has ended")
                await self._end(unfinished & (jobs.c.owner == owner), Status.CANCELLED, outcome)
            message = (
                "it did not start within `queue_timeout_s`; raise that or its `priority`, or submit it later"
            )
            await self._end(late, Status.FAILED, _ended("queue_timeout", message))

    async def _end(self, which: sa.ColumnElement[bool], to: Status, outcome: Outcome) -> None:
        if await self._database.row(sa.select(jobs.c.seq).where(which).limit(1)):
            async with self._database.write() as connection:
                ended = await locked(connection, which)
                for job in ended:
                    await finish(connection, job, to, outcome)
            self._changes.announce(*(job.id for job in ended))
