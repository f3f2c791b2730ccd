"""Raw samples, packed as .npy chunks so that a page can be read without the rest."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray
from sqlalchemy.ext.asyncio import AsyncConnection

from app.errors import ConflictError, NotFoundError
from app.store.database import Database
from app.store.tables import jobs, samples

CHUNK = 65_536


def pruned() -> ConflictError:
    return ConflictError(
        "pruned", "`benchd db prune` has removed the raw samples; the report has their summary"
    )


async def write_samples(connection: AsyncConnection, job: int, series: Mapping[str, NDArray[Any]]) -> None:
    for name, values in series.items():
        for start in range(0, len(values), CHUNK):
            chunk, packed = values[start : start + CHUNK], io.BytesIO()
            np.save(packed, chunk, allow_pickle=False)
            row = {"job": job, "series": name, "start": start, "stop": start + len(chunk)}
            await connection.execute(samples.insert().values(**row, data=packed.getvalue()))


async def read_samples(database: Database, job_id: str, series: str, start: int, stop: int) -> NDArray[Any]:
    """Raises an error if they have been pruned or deleted, so that a part is never taken for the whole."""
    wanted = samples.c.series == series, samples.c.stop > start, samples.c.start < stop
    rows = await database.rows(
        sa.select(jobs.c.pruned, samples.c.start, samples.c.data)
        .outerjoin_from(jobs, samples, sa.and_(samples.c.job == jobs.c.seq, *wanted))
        .where(jobs.c.id == job_id)
        .order_by(samples.c.start)
    )
    if not rows:
        raise NotFoundError("unknown_job", "the report has been deleted")
    if rows[0].pruned:
        raise pruned()
    if rows[0].data is None:
        return np.empty(0)
    values: NDArray[Any] = np.concatenate([np.load(io.BytesIO(row.data), allow_pickle=False) for row in rows])
    return values[start - rows[0].start : stop - rows[0].start]
