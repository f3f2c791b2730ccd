"""Changing jobs: adding, claiming, cancelling and recovering them."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import timedelta

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from app.errors import BusyError, ConflictError, InvalidError
from app.messages import Outcome
from app.store import clock
from app.store.attempts import StoredAttempt
from app.store.changes import QUEUE
from app.store.database import Database, announce, upsert
from app.store.files import FileStore
from app.store.pools import ensure_pool
from app.store.removal import unused_key
from app.store.reports import locked_job
from app.store.tables import job_files, job_tags, jobs, machines
from app.store.transitions import IS_QUEUED, IS_RUNNING, ended, explain_wait, finish, interrupt, locked, start
from app.wording import counted
from benchd import FileInfo, Job, Machine, Notice, Status

_RETRY_AFTER_S = 30


@dataclass(frozen=True)
class Idempotency:
    key: str
    request_hash: str

    async def earlier(self, database: Database, table: sa.Table, what: str) -> str | None:
        """The id of the row that an earlier request with this key made."""
        query = sa.select(table.c.id, table.c.request_hash).where(table.c.idempotency_key == self.key)
        row = await database.row(query)
        if row and row.request_hash != self.request_hash:
            raise InvalidError(
                "idempotency_key_reused",
                f"Idempotency-Key: it made {what} {row.id} from a different request; use a new key",
            )
        return row.id if row else None


@dataclass(frozen=True)
class NewJob:
    job: Job
    files: Sequence[FileInfo] = ()
    warnings: Sequence[Notice] = ()
    outcome: Outcome | None = None
    """With it, the job succeeds at once, and its pool is created if it is missing."""
    stage: str | None = None
    id: str = field(default_factory=lambda: str(uuid.uuid4()))


class Queue:
    def __init__(self, database: Database, files: FileStore, private: bool) -> None:
        """A private server runs only the jobs that it adds, and no other server runs them."""
        self._database = database
        self._files = files
        self._owner = files.process_id if private else None

    async def replayed(self, idempotency: Idempotency) -> str | None:
        """The id of the job that an earlier request with this key made."""
        return await idempotency.earlier(self._database, jobs, "job")

    async def require_room(self, most: int, wanted: int = 1) -> None:
        too_many = sa.select(jobs.c.seq).where(IS_QUEUED).offset(max(most - wanted, 0)).limit(1)
        if wanted > most or await self._database.row(too_many):
            cause = (
                f"{counted(most, 'job')} {'is' if most == 1 else 'are'} queued"
                if wanted == 1
                else f"{wanted:,} more jobs do not fit a queue of {most:,}"
            )
            message = f"{cause}; submit it later, cancel some, or raise BENCHD_MAX_QUEUED_JOBS"
            raise BusyError("queue_full", message, _RETRY_AFTER_S)

    async def add(self, new: NewJob, idempotency: Idempotency | None = None) -> str:
        async with self._database.write() as connection:
            is_added = await self.insert(connection, new, idempotency)
        return (await self.replayed(idempotency) if idempotency and not is_added else None) or new.id

    async def insert(
        self,
        connection: AsyncConnection,
        new: NewJob,
        idempotency: Idempotency | None = None,
        suite: str | None = None,
    ) -> bool:
        """Returns False if another request with the same key came first."""
        job, outcome, reading = new.job, new.outcome, clock.read()
        if outcome:
            await ensure_pool(connection, job.pool)
        insert = upsert(connection, jobs).values(
            **unused_key(connection),
            id=new.id,
            kind=job.kind.value,
            name=job.name,
            pool=job.pool,
            priority=job.priority,
            job=job.model_dump(mode="json"),
            files=[file.model_dump() for file in new.files],
            suite=suite,
            rerun_of=job.rerun_of,
            owner=self._owner,
            idempotency_key=idempotency and idempotency.key,
            request_hash=idempotency and idempotency.request_hash,
            status=(Status.RUNNING if outcome else Status.QUEUED).value,
            started_at=reading.now if outcome else None,
            revision=0,
            progress=0,
            stage=new.stage,
            attempts=0,
            interruptions=0,
            created_at=reading.now,
            start_by=reading.now + timedelta(seconds=job.queue_timeout_s),
            **reading.columns(),
            warnings=[warning.model_dump() for warning in new.warnings],
            budgets=[],
        )
        seq = await connection.scalar(
            insert.on_conflict_do_nothing(index_elements=["idempotency_key"]).returning(jobs.c.seq)
        )
        if seq is None:
            return False
        announce(connection, QUEUE)
        named = [{"job": seq, "sha256": file.sha256, "name": file.name} for file in new.files]
        tags = [{"job": seq, "key": key, "value": value} for key, value in job.tags.items()]
        for table, rows in ((job_files, named), (job_tags, tags)):
            if rows:
                await connection.execute(table.insert(), rows)
        # Checked after the inserts, because they wait for any pruning of these files to end.
        if gone := [file.name for file in new.files if not self._files.path(file.sha256).exists()]:
            raise InvalidError("file_missing", f"{gone[0]} has just been pruned; upload it again")
        if outcome:
            (row,) = await locked(connection, jobs.c.seq == seq)
            await finish(connection, row, Status.SUCCEEDED, outcome)
        return True

    def _claimable(self, pool: str) -> sa.ColumnElement[bool]:
        is_draining = sa.exists().where(machines.c.pool == pool, machines.c.draining)
        drained = sa.false() if self._owner else is_draining
        return sa.and_(IS_QUEUED, jobs.c.pool == pool, jobs.c.owner == self._owner, ~drained)

    async def has_work(self, pool: str) -> bool:
        """Whether there is a job to claim, or a running one that may need recovery."""
        running = sa.and_(IS_RUNNING, jobs.c.pool == pool)
        query = sa.select(jobs.c.seq).where(self._claimable(pool) | running)
        return bool(await self._database.row(query.limit(1)))

    async def explain_wait(self, pool: str, stage: str) -> None:
        """Gives the `stage` to each job that this server would run."""
        await explain_wait(self._database, self._claimable(pool), sa.literal(stage))

    async def claim(self, machine: Machine, max_attempts: int = 1) -> StoredAttempt | None:
        """Call it only while holding the machine's lock."""
        token = f"{self._files.process_id}:{uuid.uuid4().hex}"
        busy = sa.and_(IS_RUNNING, jobs.c.pool == machine.pool, jobs.c.machine_name == machine.name)
        in_time = ~clock.read().is_late
        waiting = sa.select(jobs).where(self._claimable(machine.pool), in_time)
        query = waiting.order_by(jobs.c.priority, jobs.c.seq)
        async with self._database.write() as connection:
            if await connection.scalar(sa.select(jobs.c.seq).where(busy)):
                return None
            job = (await connection.execute(query.limit(1).with_for_update(skip_locked=True))).first()
            if job is None:
                return None
            await start(connection, job, machine, token)
        return StoredAttempt(self._database, job.id, token, max_attempts)

    async def recover(self, pool: str, max_attempts: int) -> None:
        """Call it only while holding the lock of the pool's one machine: then nothing really runs."""
        async with self._database.write() as connection:
            running = await locked(connection, IS_RUNNING, jobs.c.pool == pool)
            for job in (each for each in running if not self._runs_elsewhere(each.attempt_token)):
                await interrupt(connection, job, "the server died", max_attempts)

    def _runs_elsewhere(self, attempt_token: str) -> bool:
        """This can happen only if the lock file was deleted, or if two servers use different lock files."""
        process_id = attempt_token.partition(":")[0]
        return process_id != self._files.process_id and self._files.is_alive(process_id)

    async def cancel(self, job_id: str) -> None:
        """Cancelling again changes nothing. A running job's executor sees the row and kills it."""
        async with self._database.write() as connection:
            job = await locked_job(connection, job_id)
            if job.status in (Status.SUCCEEDED, Status.FAILED):
                raise ConflictError(
                    "job_finished", f"the job has {job.status} already, and cannot be cancelled"
                )
            if job.status != Status.CANCELLED:
                outcome = ended("cancelled", "it was cancelled on request")
                await finish(connection, job, Status.CANCELLED, outcome)
