"""Pools: sets of identical machines. The pool `local` is one host."""

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from app.errors import NotFoundError
from app.store.database import Database, upsert
from app.store.tables import machines, pools
from benchd.fields import quote, suggest
from benchd.jobs import LOCAL_POOL

_LOCAL = pools.c.name == LOCAL_POOL


async def ensure_pool(connection: AsyncConnection, pool: str) -> None:
    await connection.execute(upsert(connection, pools).values(name=pool).on_conflict_do_nothing())


class Pools:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def names(self) -> list[str]:
        return [row.name for row in await self._database.rows(sa.select(pools.c.name).order_by(pools.c.name))]

    async def add(self, pool: str) -> None:
        async with self._database.write() as connection:
            await ensure_pool(connection, pool)

    async def require(self, pool: str) -> None:
        if pool not in (known := await self.names()):
            raise NotFoundError(
                "unknown_pool", f"pool: there is no pool {quote(pool)}; {suggest(pool, known)}"
            )

    async def with_machines(self) -> list[str]:
        rows = await self._database.rows(sa.select(machines.c.pool).distinct())
        return sorted({LOCAL_POOL, *(row.pool for row in rows)})

    async def adopt_local(self, host: str, *, take_over: bool) -> str:
        """Gives the pool `local` to this host if it has none, or on `take_over`. Returns its host."""
        free = sa.true() if take_over else pools.c.host.is_(None)
        async with self._database.write() as connection:
            await connection.execute(pools.update().where(_LOCAL, free).values(host=host))
            return str(await connection.scalar(sa.select(pools.c.host).where(_LOCAL)))
