"""Ends jobs that have waited too long, or whose private server has gone."""

import time
from collections.abc import Callable
from typing import Any

import sqlalchemy as sa

from app.messages import Outcome
from app.store import clock
from app.store.database import Database
from app.store.files import FileStore
from app.store.tables import jobs
from app.store.transitions import IS_QUEUED, IS_RUNNING, ended, finish, locked, update
from benchd import Status

_UNFINISHED = IS_QUEUED | IS_RUNNING


class Expiry:
    def __init__(self, database: Database, files: FileStore) -> None:
        self._database, self._files = database, files
        self._deadlines_s: dict[int, float] = {}
        """On this process's steady clock, for overdue jobs of another boot."""

    async def run(self) -> None:
        reading = clock.read()
        late, jumped = IS_QUEUED & reading.is_late, _UNFINISHED & reading.has_jumped
        doubtful = IS_QUEUED & reading.is_past_start_by & reading.is_another_boot
        # Usually this is the only query, which matters because it also runs during measurements.
        found = await self._database.rows(
            sa.select(jobs.c.owner, late.label("late"), jumped.label("jumped"), doubtful.label("doubtful"))
            .where(_UNFINISHED, late | jumped | doubtful | jobs.c.owner.is_not(None))
            .distinct()
        )
        for owner in {row.owner for row in found if row.owner}:
            if not self._files.is_alive(owner):
                await self._end(_UNFINISHED & (jobs.c.owner == owner), Status.CANCELLED, _abandoned)
        if any(row.jumped for row in found):
            await self._follow_jump()
        if any(row.late for row in found):
            await self._end(late, Status.FAILED, _timed_out)
        if any(row.doubtful for row in found):
            await self._end_doubtful(doubtful)

    async def _follow_jump(self) -> None:
        async with self._database.write() as connection:
            reading = clock.read()
            for job in await locked(connection, _UNFINISHED, reading.has_jumped):
                await update(connection, job, **reading.adjusted(job))

    async def _end_doubtful(self, doubtful: sa.ColumnElement[bool]) -> None:
        """The real wait of a job from another boot is unknown, so its `queue_timeout_s` starts again."""
        limit_s = jobs.c.job["queue_timeout_s"].as_float().label("limit_s")
        query = sa.select(jobs.c.seq, limit_s).where(doubtful)
        rows, now_s = await self._database.rows(query), time.monotonic()
        self._deadlines_s = {row.seq: self._deadlines_s.get(row.seq, now_s + row.limit_s) for row in rows}
        if over := [seq for seq, deadline_s in self._deadlines_s.items() if deadline_s <= now_s]:
            await self._end(doubtful & jobs.c.seq.in_(over), Status.FAILED, _timed_out)

    async def _end(
        self, which: sa.ColumnElement[bool], to: Status, outcome: Callable[[sa.Row[Any]], Outcome]
    ) -> None:
        async with self._database.write() as connection:
            for job in await locked(connection, which):
                await finish(connection, job, to, outcome(job))


def _abandoned(job: sa.Row[Any]) -> Outcome:
    return ended("abandoned", "the `benchd run` that submitted it has ended")


def _timed_out(job: sa.Row[Any]) -> Outcome:
    cause = f"it was {job.stage}; look at `benchd machines`, " if job.stage else ""
    return ended(
        "queue_timeout",
        f"it did not start within `queue_timeout_s`; {cause}raise that limit or its `priority`, or submit it later",
    )
