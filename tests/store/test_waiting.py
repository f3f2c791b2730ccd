import asyncio
import contextlib

import sqlalchemy as sa

from app.settings import Settings
from app.store import changes, open_store, transitions
from app.store.queue import NewJob
from benchd import LatencyJob


async def test_idle_waiters_share_one_poll_and_see_another_processes_write(tmp_path, monkeypatch):
    monkeypatch.setattr(changes, "POLL_S", 0.01)
    settings, queries = Settings(data_dir=tmp_path), []
    async with open_store(settings) as store, open_store(settings) as other:
        ids = [await store.queue.add(NewJob(LatencyJob(model="m", name="m"))) for _ in range(20)]
        engine = store.database._engine.sync_engine
        sa.event.listen(engine, "before_cursor_execute", lambda *call: queries.append(call[2]))
        waiters = [asyncio.create_task(store.reports.wait(job_id, 100)) for job_id in ids * 10]
        while sum(" IN " in query for query in queries) < 10:
            await asyncio.sleep(0.01)
        assert sum(" IN " not in query for query in queries) <= 2 * len(ids)
        waiters[0].cancel()
        await other.queue.cancel(ids[0])
        await asyncio.gather(*waiters[20::20])
        assert sum(waiter.done() for waiter in waiters) == 10
        for waiter in waiters:
            waiter.cancel()
        await asyncio.wait(waiters)


async def test_a_committed_change_wakes_its_watchers_without_a_poll(tmp_path, monkeypatch):
    monkeypatch.setattr(changes, "POLL_S", 3600)
    async with open_store(Settings(data_dir=tmp_path)) as store:
        with store.changes.watch(changes.QUEUE) as queued:
            job_id = await store.queue.add(NewJob(LatencyJob(model="m", name="m")))
            await asyncio.wait_for(queued(), 30)
        with store.changes.watch(job_id) as changed:
            woken = asyncio.create_task(changed())
            with contextlib.suppress(ZeroDivisionError):
                async with store.database.write() as connection:
                    await transitions.update(connection, *await transitions.locked(connection), stage="lost")
                    raise ZeroDivisionError
            await store.pools.add("other")  # It may get the connection of the transaction that failed.
            assert not woken.done()
            await store.queue.cancel(job_id)
            await asyncio.wait_for(woken, 30)
