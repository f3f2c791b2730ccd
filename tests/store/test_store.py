import asyncio

import numpy as np
import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext

from app.errors import ConflictError, SetupError
from app.host.machine import describe_machine
from app.host.messages import Progress
from app.messages import Outcome
from app.settings import Settings
from app.store import open_store, tables, transitions
from app.store.attempts import StoredAttempt
from app.store.queue import NewJob
from benchd import LatencyJob, Notice, Status

JOB = LatencyJob(model="m", name="m")
FAILURE = Outcome(error=Notice(code="test", message="it failed"))


@pytest.fixture
def settings(tmp_path, database_url):
    return Settings(data_dir=tmp_path, database_url=database_url)


@pytest.fixture
async def store(settings):
    async with open_store(settings) as opened:
        yield opened


def machine(name="a"):
    return describe_machine(name, "local", {0})


async def test_the_migrations_build_the_declared_schema(store):
    async with store.database.write() as connection:
        differences = await connection.run_sync(
            lambda sync: compare_metadata(MigrationContext.configure(sync), tables.metadata)
        )
    assert differences == []
    if store.database.is_sqlite:
        assert await store.database.row(sa.text("PRAGMA journal_mode")) == ("wal",)


async def test_several_starts_at_once_migrate_once(settings):
    async def start():
        async with open_store(settings) as store:
            return await store.pools.names()

    assert await asyncio.gather(*(start() for _ in range(3))) == [["local"]] * 3


async def test_a_database_from_a_later_release_is_refused(store, settings):
    async with store.database.write() as connection:
        await connection.execute(sa.text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(SetupError, match="upgrade benchd"):
        await open_store(settings).__aenter__()


async def test_racing_machines_never_claim_the_same_job(store):
    ids = [await store.queue.add(NewJob(JOB)) for _ in range(6)]
    attempts = await asyncio.gather(*(store.queue.claim(machine(str(n))) for n in range(8)))
    assert sorted(attempt.job_id for attempt in attempts if attempt) == sorted(ids)


async def test_the_database_refuses_a_second_job_on_one_machine(store):
    for _ in range(4):
        await store.queue.add(NewJob(JOB))
    claims = await asyncio.gather(*(store.queue.claim(machine()) for _ in range(4)), return_exceptions=True)
    assert sum(isinstance(claim, StoredAttempt) for claim in claims) == 1
    with pytest.raises(sa.exc.IntegrityError):
        async with store.database.write() as connection:
            await connection.execute(tables.jobs.update().values(status="running", machine_name="a"))


async def test_a_superseded_attempt_changes_nothing(store):
    job_id = await store.queue.add(NewJob(JOB))
    old = await store.queue.claim(machine())
    await store.queue.recover("local", max_attempts=3)
    await store.queue.claim(machine())
    before = await store.reports.get(job_id), await store.reports.log(job_id)
    for write in (
        old.report(Progress(0.5, "measuring"), b"late"),
        old.finish(FAILURE, b"late"),
        old.release(),
    ):
        with pytest.raises(ConflictError, match="not this attempt's"):
            await write
    await old.superseded()
    assert (await store.reports.get(job_id), await store.reports.log(job_id)) == before


async def test_a_result_and_its_final_state_commit_together(store):
    job_id = await store.queue.add(NewJob(JOB))
    attempt = await store.queue.claim(machine())
    with pytest.raises(ValueError, match="pickle"):
        await attempt.finish(Outcome(samples={"good": np.ones(3), "unstorable": np.array([{}])}), b"")
    assert (await store.reports.state(job_id)).status == Status.RUNNING
    assert len(await store.reports.samples(job_id, "good")) == 0


async def test_a_finished_job_goes_nowhere(store):
    await store.queue.cancel(await store.queue.add(NewJob(JOB)))
    async with store.database.write() as connection:
        (job,) = await transitions.locked(connection)
        for status in Status:
            with pytest.raises(ValueError, match="cannot go"):
                await transitions.move(connection, job, status)


async def test_a_log_may_hold_any_bytes(store):
    job_id = await store.queue.add(NewJob(JOB))
    attempt = await store.queue.claim(machine())
    await attempt.report(Progress(0, "starting"), b"\0\xff\xc3")
    await attempt.finish(FAILURE, b"\xa9")
    assert "\0\ufffdé" in await store.reports.log(job_id)


async def test_a_private_queue_keeps_to_its_own_jobs_and_they_end_with_it(store, settings):
    public = await store.queue.add(NewJob(JOB))
    async with open_store(settings, private=True) as private:
        assert await private.queue.claim(machine()) is None
        own = await private.queue.add(NewJob(JOB.model_copy(update={"priority": 1})))
        await store.expiry.run()
        assert (await store.queue.claim(machine())).job_id == public
        assert (await store.reports.state(own)).status == Status.QUEUED
        running = await private.queue.add(NewJob(JOB.model_copy(update={"priority": 1})))
        await private.queue.claim(machine("b"))
    await store.expiry.run()
    for job_id in (own, running):
        assert (await store.reports.get(job_id)).report.error.code == "abandoned"
