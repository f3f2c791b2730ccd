"""Reading jobs: reports, lists, logs, and waiting for a change."""

import asyncio
import hashlib
import statistics
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Collection
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

import sqlalchemy as sa
from numpy.typing import NDArray
from sqlalchemy.ext.asyncio import AsyncConnection

from app.errors import NotFoundError
from app.store.database import Database
from app.store.filters import IS_IN_HISTORY, JobFilter
from app.store.paging import PAGE_BYTES, before, fitting, stored_bytes
from app.store.samples import read_samples
from app.store.sharing import Shared
from app.store.tables import deleted_jobs, job_logs, jobs, now, run_profiles, suites
from app.store.transitions import IS_QUEUED, locked
from benchd import JobState, Kind, Profile, Report, Status
from benchd.fields import quote
from benchd.reports import Page

IS_BASELINE = sa.and_(
    jobs.c.status == Status.SUCCEEDED.value,
    (jobs.c.kind == Kind.LATENCY.value) | ((jobs.c.kind == Kind.COMPARE.value) & jobs.c.passed),
    IS_IN_HISTORY,
)
"""Only a passed comparison counts. Otherwise a rerun of a failed one would compare its candidate with itself."""
_VERSION_COLUMNS = "revision", "status", "stage", "progress", "created_at", "started_at", "finished_at"
"""After a restore `revision` counts through the same numbers again, but the times differ."""
_VERSION = sa.select(*(jobs.c[name] for name in _VERSION_COLUMNS)).where(jobs.c.id == sa.bindparam("id"))
_ONLY_IF_SET = {"suite", "rerun_of", "withdrawn"}
"""Columns that are newer than some reports, which must be served as they were."""
_SIZE = stored_bytes(jobs.c.job, jobs.c.files, jobs.c.warnings, jobs.c.budgets, jobs.c.result)


@dataclass(frozen=True)
class Snapshot:
    """A report without its raw samples."""

    report: Report
    version: str
    """It differs whenever the report does."""


def unknown_job(job_id: str) -> NotFoundError:
    return NotFoundError("unknown_job", f"there is no job {quote(job_id)}; GET /jobs lists them")


async def locked_job(connection: AsyncConnection, job_id: str) -> sa.Row[Any]:
    if not (found := await locked(connection, jobs.c.id == job_id)):
        raise unknown_job(job_id)
    return found[0]


def _report(row: sa.Row[Any]) -> Report:
    fields = {name: value for name, value in row._asdict().items() if value or name not in _ONLY_IF_SET}
    return Report.model_validate({**fields, "tags": row.job["tags"]})


def _version(row: sa.Row[Any]) -> str:
    values = [getattr(row, name) for name in _VERSION_COLUMNS]
    return hashlib.blake2s(repr(values).encode(), digest_size=8).hexdigest()


class Reports:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.version = Shared(self._version)
        self.state = Shared(self._state)
        self._endings: dict[str, asyncio.Task[None]] = {}
        self._waiters = Counter[str]()

    async def _row(self, job_id: str, *columns: Any) -> sa.Row[Any]:
        row = await self._database.row(sa.select(*columns).where(jobs.c.id == job_id))
        if row is not None:
            return row
        if gone := await self._database.row(sa.select(deleted_jobs).where(deleted_jobs.c.id == job_id)):
            raise NotFoundError("unknown_job", f"report {job_id} was deleted on {gone.deleted_at:%Y-%m-%d}")
        raise unknown_job(job_id)

    async def get(self, job_id: str) -> Snapshot:
        row = await self._row(job_id, jobs)
        return Snapshot(_report(row), _version(row))

    async def _version(self, job_id: str) -> str | None:
        row = await self._database.row(_VERSION, id=job_id)
        return _version(row) if row else None

    async def _state(self, job_id: str) -> JobState:
        row = await self._row(job_id, *(jobs.c[name] for name in JobState.model_fields))
        return JobState.model_validate(row._asdict())

    async def follow(self, job_id: str) -> AsyncIterator[JobState]:
        """Each new state, until the job finishes or the server stops."""
        last = None
        with self._database.changes.watch(job_id) as changed:
            while True:
                state = await self.state(job_id)
                if state != last:
                    yield (last := state)
                if state.status.finished or self._database.changes.closed:
                    return
                await changed()

    async def _ending(self, job_id: str) -> None:
        async for _ in self.follow(job_id):
            pass

    async def wait(self, job_id: str, limit_s: float) -> None:
        """Returns once the job has finished, or after `limit_s`. One task follows it for all who wait."""
        if job_id not in self._endings or self._endings[job_id].done():
            self._endings[job_id] = asyncio.create_task(self._ending(job_id))
        self._waiters[job_id] += 1
        try:
            for ended in (await asyncio.wait([self._endings[job_id]], timeout=limit_s))[0]:
                ended.result()
        finally:
            self._waiters[job_id] -= 1
            if not self._waiters[job_id]:
                del self._waiters[job_id]
                self._endings.pop(job_id).cancel()

    async def page(
        self, wanted: JobFilter, cursor: str | None, limit: int, most_bytes: int = PAGE_BYTES
    ) -> Page[Report]:
        sizes = await wanted.newest(self._database, [jobs.c.seq, _SIZE], limit + 1, before(cursor))
        keys, next_cursor = fitting(sizes, limit, most_bytes)
        query = sa.select(jobs).where(jobs.c.seq.in_(keys)).order_by(jobs.c.seq.desc())
        rows = await self._database.rows(query)
        items = await asyncio.to_thread(lambda: [_report(row) for row in rows])
        return Page[Report](items=items, next_cursor=next_cursor)

    async def several(self, ids: Collection[str]) -> dict[str, Report]:
        """Those that exist, by id."""
        rows = await self._database.rows(sa.select(jobs).where(jobs.c.id.in_(ids)))
        return await asyncio.to_thread(lambda: {row.id: _report(row) for row in rows})

    async def baselines(self, wanted: JobFilter, count: int, *, suite: str | None = None) -> list[Report]:
        """The latest by time of submission, because a job of an older commit may finish later.

        With a suite's name, those of suites with other names are left out.
        """
        of_another = sa.exists().where(suites.c.id == jobs.c.suite, suites.c.name != suite).correlate(jobs)
        also = IS_BASELINE & ~of_another if suite else IS_BASELINE
        return list(map(_report, await wanted.newest(self._database, [jobs], count, also=also)))

    async def baselines_in_folders(self, wanted: JobFilter, count: int) -> list[Report]:
        """The latest that are of a file with the wanted name, and are named by its path."""
        also = IS_BASELINE & jobs.c.name.endswith(f"/{wanted.name}", autoescape=True)
        by_file = replace(wanted, name=None, model=wanted.name)
        return list(map(_report, await by_file.newest(self._database, [jobs], count, also=also)))

    async def samples(self, job_id: str, series: str, start: int = 0, stop: int = 2**62) -> NDArray[Any]:
        return await read_samples(self._database, job_id, series, start, stop)

    async def profile(self, job_id: str, run: int | None = None) -> Profile | None:
        """Without `run`, the one with the most operators, and the latest among equals."""
        query = (
            sa.select(run_profiles.c.profile, run_profiles.c.run)
            .join_from(run_profiles, jobs)
            .where(jobs.c.id == job_id)
        )
        query = query if run is None else query.where(run_profiles.c.run == run)
        row = await self._database.row(
            query.order_by(run_profiles.c.operators.desc(), run_profiles.c.run.desc()).limit(1)
        )
        return (
            await asyncio.to_thread(Profile.model_validate, row.profile | {"run": row.run}) if row else None
        )

    async def log(self, job_id: str) -> str:
        job = await self._row(job_id, jobs.c.seq)
        query = sa.select(job_logs.c.data).where(job_logs.c.job == job.seq).order_by(job_logs.c.seq)
        return b"".join(row.data for row in await self._database.rows(query)).decode(errors="replace")

    async def waits_s(self, recent: timedelta) -> tuple[dict[str, float], dict[str, float]]:
        """By pool: the wait of the oldest queued job, and the mean wait of those that started lately."""
        first = sa.func.min(jobs.c.created_at).label("created_at")
        queued = sa.select(jobs.c.pool, first).where(IS_QUEUED).group_by(jobs.c.pool)
        oldest = {
            row.pool: max((now() - row.created_at).total_seconds(), 0)
            for row in await self._database.rows(queued)
        }
        ran = sa.select(jobs.c.pool, jobs.c.created_at, jobs.c.started_at).where(jobs.c.attempts > 0)
        waits = defaultdict(list)
        for row in await self._database.rows(ran.order_by(jobs.c.seq.desc()).limit(1000)):
            if row.started_at and abs(now() - row.started_at) < recent:
                waits[row.pool].append((row.started_at - row.created_at).total_seconds())
        return oldest, {pool: statistics.fmean(each) for pool, each in waits.items()}

    async def counts(self) -> dict[tuple[str, str], int]:
        """The number of jobs by pool and status."""
        query = sa.select(jobs.c.pool, jobs.c.status, sa.func.count().label("jobs"))
        rows = await self._database.rows(query.group_by(jobs.c.status, jobs.c.pool))
        return {(row.pool, row.status): row.jobs for row in rows}
