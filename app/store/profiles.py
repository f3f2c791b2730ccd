"""The subgraph times that a pool has measured, for scenarios that do not profile online."""

from collections.abc import Iterable, Mapping

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from app.engine.messages import ProfileKey
from app.store.database import Database, upsert
from app.store.tables import now, profiles


async def write_profiles(
    connection: AsyncConnection, pool: str, times_us: Mapping[ProfileKey, float]
) -> None:
    """The latest measurement replaces the one before."""
    if times_us:
        insert = upsert(connection, profiles)
        newer = {"time_us": insert.excluded.time_us, "measured_at": insert.excluded.measured_at}
        await connection.execute(
            insert.on_conflict_do_update(index_elements=list(profiles.primary_key), set_=newer),
            [
                {"pool": pool, **key._asdict(), "time_us": times_us[key], "measured_at": now()}
                for key in sorted(times_us)
            ],
        )


async def read_profiles(database: Database, pool: str, models: Iterable[str]) -> dict[ProfileKey, float]:
    rows = await database.rows(
        sa.select(profiles).where(profiles.c.pool == pool, profiles.c.model.in_(models))
    )
    return {ProfileKey(row.model, row.worker, row.operators): row.time_us for row in rows}
