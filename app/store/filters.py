"""Finds the newest jobs that pass several filters, in a time that does not grow with the table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import sqlalchemy as sa

from app.store.database import Database
from app.store.paging import NO_BOUND
from app.store.tables import job_files, job_tags, jobs
from benchd import Kind, Status
from benchd.jobs import Ref


class _Filter(NamedTuple):
    job: sa.ColumnElement[int]
    """The job's key, in this filter's own alias of a table. An index lists the matches in the order of this key."""
    condition: sa.ColumnElement[bool]

    @classmethod
    def of(cls, key: sa.Column[int], /, **values: object) -> Self:
        columns = key.table.alias().c
        equal = (columns[name] == str(each) for name, each in values.items())
        return cls(columns[key.name], sa.and_(True, *equal))

    def matches(self, before: int) -> sa.Select[Any]:
        keys = sa.select(self.job).distinct().where(self.condition, self.job < before)
        return keys.order_by(self.job.desc())

    def holds_for(self, job: sa.ColumnElement[int]) -> sa.ColumnElement[bool]:
        """A count, since a planner would turn EXISTS into a join and choose the order itself."""
        count = sa.select(sa.func.count()).where(self.job == job, self.condition)
        return count.correlate(job.table).scalar_subquery() > 0


@dataclass(frozen=True)
class JobFilter:
    status: Status | None = None
    kind: Kind | None = None
    pool: str | None = None
    name: str | None = None
    model: str | None = None
    tags: Mapping[str, str] = field(default_factory=dict)

    def _filters(self) -> list[_Filter]:
        equal = {"name": self.name, "status": self.status, "kind": self.kind, "pool": self.pool}
        found = [_Filter.of(jobs.c.seq, **{key: value}) for key, value in equal.items() if value is not None]
        if self.model:
            ref = Ref("model", "model", self.model)
            named = {"name": ref.name} if ref.sha256 is None else {"sha256": ref.sha256}
            found.append(_Filter.of(job_files.c.job, **named))
        found += [_Filter.of(job_tags.c.job, key=key, value=value) for key, value in self.tags.items()]
        return found or [_Filter.of(jobs.c.seq)]

    async def newest(
        self,
        database: Database,
        columns: Sequence[Any],
        count: int,
        before: int = NO_BOUND,
        also: sa.ColumnElement[bool] | None = None,
    ) -> list[sa.Row[Any]]:
        """Walks the rarest filter's matches and checks the other filters for each. Query planners choose badly here."""
        rarest, *others = filters = self._filters()
        if others:
            reach = (each.matches(before).offset(count - 1).limit(1).scalar_subquery() for each in filters)
            (oldest,) = await database.rows(sa.select(*reach))
            rarest = filters.pop(min(range(len(filters)), key=lambda at: oldest[at] or 0))
            others = filters
        others += [] if also is None else [_Filter(jobs.c.seq, also)]
        keys = rarest.matches(before).where(*(each.holds_for(rarest.job) for each in others)).limit(count)
        query = sa.select(*columns).where(jobs.c.seq.in_(keys))
        return await database.rows(query.order_by(jobs.c.seq.desc()))
