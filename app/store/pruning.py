"""Frees space: the raw samples of old jobs, and files that nothing needs."""

import asyncio
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from app.store.database import Database
from app.store.files import FileStore
from app.store.reports import IS_BASELINE
from app.store.tables import blobs, job_files, jobs, names, samples

GRACE_S = 600
"""A file is stored a moment before the job that names it."""
_JOBS_AT_A_TIME = 200


@dataclass(frozen=True)
class Freed:
    count: int
    size_bytes: int


async def prune_samples(database: Database, before: datetime, *, dry_run: bool) -> Freed:
    """Uses short transactions, because the service may be running."""
    sizes = await database.rows(
        sa.select(samples.c.job, sa.func.sum(sa.func.length(samples.c.data)).label("size_bytes"))
        .join_from(samples, jobs)
        .where(jobs.c.finished_at < before)
        .group_by(samples.c.job)
    )
    if dry_run:
        return Freed(len(sizes), sum(row.size_bytes for row in sizes))
    keys, pruned = [row.job for row in sizes], set[int]()
    for start in range(0, len(keys), _JOBS_AT_A_TIME):
        pruned.update(await _prune_jobs(database, keys[start : start + _JOBS_AT_A_TIME]))
    return Freed(len(pruned), sum(row.size_bytes for row in sizes if row.job in pruned))


async def _prune_jobs(database: Database, keys: Sequence[int]) -> list[int]:
    """Returns the jobs that no other pruning reached first."""
    waiting = sa.select(jobs.c.seq).where(jobs.c.seq.in_(keys), ~jobs.c.pruned).order_by(jobs.c.seq)
    async with database.write() as connection:
        own = list(await connection.scalars(waiting.with_for_update()))
        mark = jobs.update().where(jobs.c.seq.in_(own))
        await connection.execute(mark.values(pruned=True, revision=jobs.c.revision + 1))
        await connection.execute(samples.delete().where(samples.c.job.in_(own)))
    return own


async def superseded_jobs(database: Database, before: datetime, ignored_tags: Collection[str]) -> set[int]:
    """Old jobs that no `latest` baseline can refer to, unless it asks for one of the ignored tags."""
    tags, is_old = jobs.c.job["tags"].label("tags"), (jobs.c.finished_at < before).label("is_old")
    query = sa.select(jobs.c.seq, jobs.c.pool, jobs.c.name, tags, is_old, IS_BASELINE.label("is_baseline"))
    rows = await database.rows(query.order_by(jobs.c.seq))
    latest = {}
    for row in rows:
        if row.is_baseline:
            kept_tags = frozenset(tag for tag in row.tags.items() if tag[0] not in ignored_tags)
            latest[row.pool, row.name, kept_tags] = row.seq
    return {row.seq for row in rows if row.is_old} - set(latest.values())


async def prune_files(
    database: Database, files: FileStore, superseded: Collection[int], *, dry_run: bool
) -> Freed:
    """Removes the files that have no name and that only superseded jobs use. Their rows stay."""
    sizes = []
    for path in files.paths():
        async with database.write() as connection:
            # A job that is being added for this file waits here, and then sees that it has gone.
            blob = sa.select(blobs.c.sha256).where(blobs.c.sha256 == path.name)
            await connection.execute(blob.with_for_update())
            is_named = await connection.scalar(sa.select(sa.exists().where(names.c.sha256 == path.name)))
            users = sa.select(job_files.c.job).where(job_files.c.sha256 == path.name)
            if not is_named and all(job in superseded for job in await connection.scalars(users)):
                sizes.append(await asyncio.to_thread(files.remove, path, GRACE_S, dry_run=dry_run))
    return Freed(sum(map(bool, sizes)), sum(sizes))
