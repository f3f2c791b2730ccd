"""Pools: sets of identical machines. The pool `local` is one host."""

import sqlalchemy as sa

from app.errors import NotFoundError
from app.store.database import Database, upsert
from app.store.tables import machines, pools
from benchd import MachineInfo
from benchd.fields import quote, suggest
from benchd.jobs import LOCAL_POOL

_LOCAL = pools.c.name == LOCAL_POOL


class Pools:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def names(self) -> list[str]:
        return [row.name for row in await self._database.rows(sa.select(pools.c.name).order_by(pools.c.name))]

    async def require(self, pool: str) -> None:
        if pool not in (known := await self.names()):
            raise NotFoundError(
                "unknown_pool", f"pool: there is no pool {quote(pool)}; {suggest(pool, known)}"
            )

    async def with_machines(self) -> list[str]:
        return sorted(
            {
                LOCAL_POOL,
                *(row.pool for row in await self._database.rows(sa.select(machines.c.pool).distinct())),
            }
        )

    async def adopt_local(self, host: str, *, take_over: bool) -> str:
        """Gives the pool `local` to this host if it has none, or on `take_over`. Returns its host."""
        free = sa.true() if take_over else pools.c.host.is_(None)
        async with self._database.write() as connection:
            await connection.execute(pools.update().where(_LOCAL, free).values(host=host))
            return str(await connection.scalar(sa.select(pools.c.host).where(_LOCAL)))

    async def record(self, machine: MachineInfo) -> None:
        """It replaces what was known under its name, and in the pool `local` under any name."""
        key, facts = {"pool": machine.pool, "name": machine.name}, {"facts": machine.model_dump(mode="json")}
        async with self._database.write() as connection:
            if machine.pool == LOCAL_POOL:
                await connection.execute(
                    machines.delete().where(machines.c.pool == LOCAL_POOL, machines.c.name != machine.name)
                )
            insert = upsert(connection, machines).values(key | facts)
            await connection.execute(insert.on_conflict_do_update(index_elements=list(key), set_=facts))

    async def machines(self) -> list[MachineInfo]:
        rows = await self._database.rows(sa.select(machines).order_by(machines.c.pool, machines.c.name))
        return [MachineInfo.model_validate(row.facts) for row in rows]
