"""Raw samples, packed as .npy chunks so that a page can be read without the rest."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray
from sqlalchemy.ext.asyncio import AsyncConnection

from app.store.database import Database
from app.store.tables import jobs, samples

CHUNK = 65_536


async def write_samples(connection: AsyncConnection, job: int, series: Mapping[str, NDArray[Any]]) -> None:
    for name, values in series.items():
        for start in range(0, len(values), CHUNK):
            chunk, packed = values[start : start + CHUNK], io.BytesIO()
            np.save(packed, chunk, allow_pickle=False)
            await connection.execute(
                samples.insert().values(
                    job=job, series=name, start=start, stop=start + len(chunk), data=packed.getvalue()
                )
            )


async def read_samples(
    database: Database, job_id: str, series: str, start: int = 0, stop: int = 2**62
) -> NDArray[Any]:
    rows = await database.rows(
        sa.select(samples.c.start, samples.c.data)
        .join_from(samples, jobs)
        .where(
            jobs.c.id == job_id, samples.c.series == series, samples.c.stop > start, samples.c.start < stop
        )
        .order_by(samples.c.start)
    )
    if not rows:
        return np.empty(0)
    values: NDArray[Any] = np.concatenate([np.load(io.BytesIO(row.data), allow_pickle=False) for row in rows])
    return values[start - rows[0].start : stop - rows[0].start]
