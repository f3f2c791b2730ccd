import asyncio

import pytest

from app.store import watchdog


@pytest.fixture(autouse=True)
def short_limits(monkeypatch):
    monkeypatch.setattr(watchdog, "_SLOW_S", 0.01)
    monkeypatch.setattr(watchdog, "_LONGEST_S", 0.01)


async def test_work_that_hangs_is_given_up_although_the_server_answers():
    dropped = asyncio.Event()
    dog = watchdog.Watchdog(lambda: asyncio.sleep(0), dropped.set)
    with pytest.raises(TimeoutError, match="does not answer"):
        async with dog.guard():
            await asyncio.Event().wait()
    assert dropped.is_set()


async def test_unlimited_work_that_ends_during_a_probe_drops_no_connection():
    probing, ended, dropped = asyncio.Event(), asyncio.Event(), asyncio.Event()

    async def probe():
        probing.set()
        await ended.wait()

    dog = watchdog.Watchdog(probe, dropped.set)
    async with dog.guard(unlimited=True):
        await probing.wait()
    ended.set()
    await dog._task
    assert not dropped.is_set()
