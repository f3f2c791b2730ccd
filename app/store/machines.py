"""Each pool's machines: their facts and their current state."""

from collections import defaultdict
from datetime import timedelta
from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from app.analysis.conformity import differences
from app.errors import ConflictError, NotFoundError
from app.store.changes import QUEUE
from app.store.database import Database, put
from app.store.pools import ensure_pool
from app.store.tables import jobs, machines, now
from app.store.transitions import IS_LAB_JOB, IS_RUNNING, explain_wait, interrupt, locked
from benchd import MachineInfo
from benchd.fields import quote, suggest
from benchd.jobs import LOCAL_POOL
from benchd.machines import MachineState, Vitals

NO_MACHINE = "waiting for a machine: all of its pool are lost or draining"
HELD = "waiting for the machine, which is held by "


def not_joined() -> ConflictError:
    return ConflictError("not_joined", "the server does not know this agent; it must join again")


def _named(pool: str, name: str) -> sa.ColumnElement[bool]:
    return sa.and_(machines.c.pool == pool, machines.c.name == name)


class Machines:
    def __init__(self, database: Database, heartbeat_s: float) -> None:
        self._database, self._heartbeat_s = database, heartbeat_s

    def _is_alive(self) -> sa.ColumnElement[bool]:
        margin = timedelta(seconds=self._heartbeat_s)
        # A time in the future was read before the date jumped back.
        is_recent = machines.c.seen_at.between(now() - margin, now() + margin)
        return (machines.c.pool == LOCAL_POOL) | (machines.c.session.is_not(None) & is_recent)

    async def record_local(self, machine: MachineInfo) -> None:
        """Replaces the pool's one machine, even if its name has changed."""
        others = machines.delete().where(machines.c.pool == LOCAL_POOL, machines.c.name != machine.name)
        async with self._database.write() as connection:
            await connection.execute(others)
            await _write(connection, machine)

    async def join(self, machine: MachineInfo, session: str, max_attempts: int) -> None:
        """A job that an earlier agent of this machine held is queued again."""
        async with self._database.write() as connection:
            await ensure_pool(connection, machine.pool)
            vitals = machine.model_dump(include=set(Vitals.model_fields))
            is_free = (machines.c.session == session) | ~self._is_alive()
            if not await _write(connection, machine, is_free, session=session, seen_at=now(), vitals=vitals):
                raise ConflictError(
                    "name_taken",
                    f"name: an agent called {quote(machine.name)} is online in this pool; choose another --name",
                )
            held = await locked(
                connection,
                IS_RUNNING,
                jobs.c.pool == machine.pool,
                jobs.c.machine_name == machine.name,
                ~jobs.c.attempt_token.startswith(f"{session}/", autoescape=True),
            )
            for job in held:
                await interrupt(connection, job, f"the agent of {machine.name} died", max_attempts)

    async def pool_and_name(self, session: str) -> tuple[str, str]:
        """Finds the machine of an agent's session."""
        query = sa.select(machines.c.pool, machines.c.name).where(machines.c.session == session)
        if row := await self._database.row(query):
            return row.pool, row.name
        raise not_joined()

    async def record_status(self, session: str, vitals: Vitals) -> bool:
        """Returns whether the machine is draining."""
        change = machines.update().where(machines.c.session == session)
        seen = change.values(seen_at=now(), vitals=vitals.model_dump()).returning(machines.c.draining)
        return bool((await self._database.change(seen)).scalar())

    async def leave(self, session: str) -> None:
        await self._database.change(machines.update().filter_by(session=session).values(session=None))

    async def set_draining(self, pool: str, name: str, draining: bool) -> MachineInfo:
        await self._database.change(machines.update().where(_named(pool, name)).values(draining=draining))
        await self.explain_waits(jobs.c.pool == pool)
        self._database.changes.announce(QUEUE)
        return await self.one(pool, name)

    async def remove(self, pool: str, name: str) -> MachineInfo:
        found = await self.one(pool, name)
        removed = await self._database.change(machines.delete().where(_named(pool, name), ~self._is_alive()))
        if not removed.rowcount:
            raise ConflictError("machine_online", f"{quote(name)} is {found.state}; stop its agent first")
        return found

    async def one(self, pool: str, name: str) -> MachineInfo:
        known = {each.name: each for each in await self.all(pool)}
        if name not in known:
            raise NotFoundError(
                "unknown_machine",
                f"the pool {quote(pool)} has no machine {quote(name)}; {suggest(name, known)}",
            )
        return known[name]

    async def all(self, pool: str | None = None) -> list[MachineInfo]:
        running = sa.and_(IS_RUNNING, jobs.c.pool == machines.c.pool, jobs.c.machine_name == machines.c.name)
        query = (
            sa.select(machines, jobs.c.id.label("job"), self._is_alive().label("is_alive"))
            .outerjoin_from(machines, jobs, running)
            .where(sa.true() if pool is None else machines.c.pool == pool)
            .order_by(machines.c.joined_at)
        )
        by_pool = defaultdict(list)
        for row in await self._database.rows(query):
            by_pool[row.pool].append(_machine(row))
        for peers in by_pool.values():
            for machine, warnings in zip(peers, differences(peers), strict=True):
                machine.warnings = warnings
        found = (machine for peers in by_pool.values() for machine in peers)
        return sorted(found, key=lambda machine: (machine.pool, machine.name))

    def _hold_up(self, pool: str | sa.ColumnElement[str]) -> sa.ColumnElement[str | None]:
        of_pool = sa.exists().where(machines.c.pool == pool)
        takes_jobs = self._is_alive() & ~machines.c.draining
        holder = machines.c.vitals["held_by"].as_string()
        first_holder = sa.select(sa.func.min(holder)).where(machines.c.pool == pool, takes_jobs)
        held = HELD + first_holder.correlate(jobs).scalar_subquery()
        return sa.case(
            (~of_pool, None),  # The pool `local` has no machine until its first probe.
            (~of_pool.where(takes_jobs), NO_MACHINE),
            (~of_pool.where(takes_jobs, holder.is_(None)), held),
        )

    async def hold_up(self, pool: str) -> str | None:
        """Why a job would wait in this pool, other than for its turn."""
        (row,) = await self._database.rows(sa.select(self._hold_up(pool).label("cause")))
        return None if row.cause is None else str(row.cause)

    async def explain_waits(
        self, which: sa.ColumnElement[bool] = IS_LAB_JOB, cause: str | None = None
    ) -> None:
        """Brings the `stage` of queued jobs up to date: by default, of the lab's jobs."""
        stage = sa.literal(cause) if cause else self._hold_up(jobs.c.pool)
        await explain_wait(self._database, which, stage)


async def _write(
    connection: AsyncConnection,
    machine: MachineInfo,
    only_if: sa.ColumnElement[bool] | None = None,
    **values: Any,
) -> bool:
    key = {"pool": machine.pool, "name": machine.name}
    values["facts"] = machine.model_dump(mode="json")
    return await put(connection, machines, key, values, if_new={"joined_at": now()}, only_if=only_if)


def _machine(row: sa.Row[Any]) -> MachineInfo:
    state = MachineState.DRAINING if row.draining else MachineState.BUSY if row.job else MachineState.ONLINE
    live = {"state": state if row.is_alive else MachineState.LOST, "draining": row.draining, "job": row.job}
    return MachineInfo.model_validate({**row.facts, **(row.vitals or {}), **live, "seen_at": row.seen_at})
