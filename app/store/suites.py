"""Suites. A suite's row lists its jobs, so a report that is deleted is missed, and never reads as a pass."""

import asyncio
import contextlib
import uuid
from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from app.analysis.suites import Member, state_of, suite_of
from app.errors import NotFoundError
from app.store.database import Database, upsert
from app.store.paging import PAGE_BYTES, before, fitting, stored_bytes
from app.store.queue import Idempotency, NewJob, Queue
from app.store.reports import Reports
from app.store.tables import jobs, now, suites
from benchd import Status
from benchd.fields import quote
from benchd.reports import Page
from benchd.suites import Suite, SuiteState


def _members(row: sa.Row[Any]) -> list[Member]:
    return [Member(**each) for each in row.members]


def _about(row: sa.Row[Any]) -> dict[str, Any]:
    return {name: getattr(row, name) for name in ("id", "name", "tags", "created_at")}


class Suites:
    def __init__(self, database: Database, queue: Queue, reports: Reports) -> None:
        self._database = database
        self._queue = queue
        self._reports = reports

    async def replayed(self, idempotency: Idempotency) -> str | None:
        """The id of the suite that an earlier request with this key made."""
        return await idempotency.earlier(self._database, suites, "suite")

    async def add(
        self, name: str, tags: Mapping[str, str], new_jobs: Sequence[NewJob], idempotency: Idempotency | None
    ) -> str:
        """Queues all of the jobs, or none."""
        suite_id = str(uuid.uuid4())
        members = [Member(each.id, each.job.name or "", each.job.pool)._asdict() for each in new_jobs]
        async with self._database.write() as connection:
            insert = upsert(connection, suites).values(
                id=suite_id,
                name=name,
                tags=dict(tags),
                members=members,
                idempotency_key=idempotency and idempotency.key,
                request_hash=idempotency and idempotency.request_hash,
                created_at=now(),
            )
            seq = await connection.scalar(
                insert.on_conflict_do_nothing(index_elements=["idempotency_key"]).returning(suites.c.seq)
            )
            for each in new_jobs if seq is not None else ():
                await self._queue.insert(connection, each, suite=suite_id)
        # If no row was inserted, another request with the same key came first.
        return (await self.replayed(idempotency) if idempotency and seq is None else None) or suite_id

    async def _row(self, suite_id: str) -> sa.Row[Any]:
        if not (row := await self._database.row(sa.select(suites).where(suites.c.id == suite_id))):
            raise NotFoundError(
                "unknown_suite", f"there is no suite {quote(suite_id)}; GET /suites lists them"
            )
        return row

    async def get(self, suite_id: str) -> Suite:
        members = _members(row := await self._row(suite_id))
        reports = await self._reports.several([each.report for each in members])
        return await asyncio.to_thread(suite_of, _about(row), members, reports)

    async def wait(self, suite_id: str, limit_s: float) -> None:
        """Returns once all of its jobs have finished, or after `limit_s`."""
        members, clock = _members(await self._row(suite_id)), asyncio.get_running_loop().time
        deadline = clock() + limit_s
        for member in members:
            if (left_s := deadline - clock()) <= 0:
                return
            with contextlib.suppress(NotFoundError):  # It was deleted.
                await self._reports.wait(member.report, left_s)

    async def page(self, cursor: str | None, limit: int) -> Page[SuiteState]:
        newest = sa.select(suites).where(suites.c.seq < before(cursor)).order_by(suites.c.seq.desc())
        sizes = newest.with_only_columns(suites.c.seq, stored_bytes(suites.c.members)).limit(limit + 1)
        keys, next_cursor = fitting(await self._database.rows(sizes), limit, PAGE_BYTES)
        items = []
        for row in await self._database.rows(newest.where(suites.c.seq.in_(keys))):
            ids = [each.report for each in _members(row)]
            query = sa.select(jobs.c.status, jobs.c.passed).where(jobs.c.id.in_(ids))
            endings = [(Status(each.status), each.passed) for each in await self._database.rows(query)]
            items.append(state_of(_about(row), len(ids), endings))
        return Page[SuiteState](items=items, next_cursor=next_cursor)
