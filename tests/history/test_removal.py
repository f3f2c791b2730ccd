import os
from datetime import UTC, datetime

import numpy as np
import pytest
import sqlalchemy as sa

import benchd
from app.errors import NotFoundError
from app.host.machine import describe_machine
from app.messages import Outcome
from app.store import pruning, tables
from app.store.filters import JobFilter
from app.store.queue import NewJob
from tests.support import models
from tests.support.history import baseline_of, compared, imported, points_of, recorded
from tests.support.server import problem


def test_a_withdrawn_report_is_readable_but_does_not_count_until_it_is_restored(server):
    good, bad = (recorded(server, "withdrawal") for _ in range(2))
    route = f"/reports/{bad['id']}"
    before = server.http.get(route)
    with benchd.Client(server.url) as client:
        assert client.withdraw(bad["id"]).withdrawn
        after = server.http.get(route, headers={"If-None-Match": before.headers["etag"]})
        assert after.json() == before.json() | {"withdrawn": True}
        client.withdraw(bad["id"])
        assert server.http.get(route, headers={"If-None-Match": after.headers["etag"]}).status_code == 304
        assert (baseline_of(server, "withdrawal"), points_of(server, "withdrawal")) == (
            good["id"],
            [good["id"]],
        )
        by_id = compared(server, "withdrawal", {"report": bad["id"]}, allow_missing_baseline=True)
        assert "was withdrawn" in problem(by_id, 422)
        assert not client.restore(bad["id"]).withdrawn
    assert server.http.get(route).text == before.text
    assert baseline_of(server, "withdrawal") == points_of(server, "withdrawal")[-1] == bad["id"]


def test_a_deleted_report_is_gone_from_every_route_and_those_that_name_it_stay(server):
    first, second = (recorded(server, "deletion") for _ in range(2))
    naming = server.finished(compared(server, "deletion").json()["id"])
    route = f"/reports/{second['id']}"
    etag = {"If-None-Match": server.http.get(route).headers["etag"]}
    with benchd.Client(server.url) as client:
        client.delete_report(second["id"])
    for path in (route, f"{route}/gate", f"{route}/iterations", f"/jobs/{second['id']}/log"):
        assert "was deleted" in problem(server.http.get(path, headers=etag), 404)
    for verb in ("rerun", "withdraw", "restore"):
        problem(server.http.post(f"{route}/{verb}"), 404)
    problem(server.http.delete(route), 404)
    assert (naming["job"]["baseline_report"], server.report(naming["id"])) == (second["id"], naming)
    assert baseline_of(server, "deletion") == first["id"]


def test_an_unfinished_job_cannot_be_deleted(server):
    with server.busy() as running:
        queued = server.submit(model="add.tflite")
        for job_id in (running, queued):
            assert "cancel it first" in problem(server.http.delete(f"/reports/{job_id}"), 409)
        server.http.post(f"/jobs/{queued}/cancel")
        assert server.http.delete(f"/reports/{queued}").status_code == 204


def test_a_suite_with_a_deleted_report_never_passes(server):
    entries = [{"name": name, "model": "add.tflite", "iterations": 3} for name in ("kept", "lost")]
    suite = server.http.post("/suites?wait=90", json={"models": entries}).json()
    route = f"/suites/{suite['id']}"
    assert server.http.get(f"{route}/gate").status_code == 200
    for report in reversed(suite["reports"]):
        server.http.delete(f"/reports/{report['id']}").raise_for_status()
        assert "lost" in problem(server.http.get(f"{route}/gate?wait=5"), 409)
        assert server.http.get("/suites").json()["items"][0]["passed"] is False
        for format in ("markdown", "junit"):
            assert "its report was deleted" in server.http.get(route, params={"format": format}).text
        (server.folder / "suite.json").write_text(server.http.get(route).text)
        assert server.command("report", "suite.json").returncode == 3


def test_only_an_admin_deletes_and_pruning_then_frees_the_files(new_server):
    server = new_server(admin_token="a-token-for-the-admin-of-this-test", start=False).start()
    admin = {"Authorization": "Bearer a-token-for-the-admin-of-this-test"}
    token = server.command("token", "create", "ci", "--scope", "submit").stdout.strip()
    server.http.headers["Authorization"] = f"Bearer {token}"
    form = {"model": ("secret.tflite", models.add()), "job": (None, '{"iterations": 3}')}
    route = server.http.post("/jobs?wait=90", files=form).headers["location"]
    (file,) = server.stored_files()
    os.utime(file, (0, 0))
    assert server.http.post(f"{route}/withdraw").status_code == 200
    assert "scope admin" in problem(server.http.delete(route), 403)
    assert "and 0 files" in server.command("db", "prune").stdout
    assert server.http.delete(route, headers=admin).status_code == 204
    assert "and 1 file " in server.command("db", "prune").stdout
    assert not file.exists()


def test_the_commands_withdraw_and_restore_by_a_short_id(sqlite_server, command):
    job_id = imported(sqlite_server, "by command")["id"]
    assert job_id in command("withdraw", job_id[:8]).stdout
    assert "benchd restore" in command("report", job_id[:8].upper()).stdout
    command("restore", job_id[:8])
    assert points_of(sqlite_server, "by command") == [job_id]
    for unknown in ("", "no-such-id", job_id[:9] + "-"):
        command("withdraw", unknown, exits=2)


async def finished(store, **fields):
    job_id = await store.queue.add(NewJob(benchd.LatencyJob(model="m", name="m", tags={"a": "b"}, **fields)))
    attempt = await store.queue.claim(describe_machine("a", "local", {0}))
    profile = benchd.Profile.model_construct(operators=[])
    await attempt.finish(Outcome(samples={"times": np.ones(3)}, run_profiles={0: profile}), b"a line")
    return job_id


async def test_deleting_frees_every_row_of_a_job_and_a_download_notices(store):
    async def counts():
        owned = tables.samples, tables.job_logs, tables.run_profiles, tables.job_tags
        return [(await store.database.row(sa.select(sa.func.count()).select_from(each)))[0] for each in owned]

    await finished(store)
    of_one, job_id = await counts(), await finished(store)
    await store.removal.delete(job_id)
    assert await counts() == of_one
    assert all(of_one)
    with pytest.raises(NotFoundError):
        await store.reports.samples(job_id, "times")


async def test_a_new_job_never_takes_the_place_of_a_deleted_one(store):
    oldest, *newer = [await finished(store) for _ in range(3)]
    cursor = (await store.reports.page(JobFilter(), None, 1)).next_cursor
    for job_id in newer:
        await store.removal.delete(job_id)
    await finished(store)
    assert [each.id for each in (await store.reports.page(JobFilter(), cursor, 9)).items] == [oldest]


async def test_pruning_keeps_the_files_of_the_baseline_that_counts(store):
    baseline, withdrawn = [await finished(store) for _ in range(2)]
    await finished(store, rerun_of=baseline)
    await store.removal.set_withdrawn(withdrawn, withdrawn=True)
    assert await pruning.superseded_jobs(store.database, datetime.now(UTC), ()) == {2, 3}
