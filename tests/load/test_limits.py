"""Queue depth, the rate of writes, polls from memory, and answers that stream."""

import asyncio
import contextlib
import json
import sqlite3

import numpy as np
import pytest

from app.api.throttle import Throttle
from app.errors import BusyError
from app.store.sharing import Shared
from tests.support.lab import bearer
from tests.support.server import problem

JOB = {"model": "add.tflite", "iterations": 1}


def test_a_full_queue_refuses_new_jobs_but_not_a_repeated_request_or_an_import(new_server):
    server, key = new_server(max_queued_jobs=2, run_jobs="false"), {"Idempotency-Key": "k"}
    first, _ = server.http.post("/jobs", json=JOB, headers=key).json()["id"], server.submit(**JOB)
    for headers in ({}, {"Idempotency-Key": "another"}):
        assert "BENCHD_MAX_QUEUED_JOBS" in problem(
            refused := server.http.post("/jobs", json=JOB, headers=headers), 429
        )
        assert int(refused.headers["retry-after"]) > 0
    assert server.http.post("/jobs", json=JOB, headers=key).json()["id"] == first
    assert server.http.post("/imports", json={"iteration_ms": [1]}).status_code == 201
    server.http.post(f"/jobs/{first}/cancel").raise_for_status()
    assert server.submit(**JOB)


def test_past_its_rate_a_caller_can_still_read_and_cancel(new_server):
    server = new_server(max_writes_per_minute=3, run_jobs="false")
    job_id = server.submit(**JOB)  # After two uploads.
    assert "BENCHD_MAX_WRITES_PER_MINUTE" in problem(refused := server.http.post("/jobs", json=JOB), 429)
    assert 1 <= int(refused.headers["retry-after"]) <= 20
    assert server.http.post(f"/jobs/{job_id}/cancel").is_success
    assert server.report(job_id)["status"] == "cancelled"


def test_an_allowance_is_each_callers_own_and_refills_in_the_time_that_was_told():
    now = [0.0]
    throttle = Throttle(6, lambda: now[0])
    for caller in "aaaaaab":
        throttle.admit(caller)
    with pytest.raises(BusyError) as refusal:
        throttle.admit("a")
    now[0] += refusal.value.retry_after_s
    throttle.admit("a")
    assert now == [10]


def test_a_repeated_poll_still_sees_each_change_and_each_refusal(new_server, database_url):
    server = new_server(database_url=database_url, run_jobs="false")
    route = f"/reports/{(job_id := server.submit(**JOB))}"
    first, again = server.http.get(route), server.http.get(route)
    assert (again.content, dict(again.headers) | {"date": ""}) == (
        first.content,
        dict(first.headers) | {"date": ""},
    )
    assert server.http.get(route, headers={"If-None-Match": first.headers["etag"]}).status_code == 304
    assert server.http.get(route, headers={"Origin": "https://example.org"}).status_code == 403
    server.http.post(f"/jobs/{job_id}/cancel")
    assert server.http.get(route).json()["status"] == "cancelled"
    tokens = {
        scope: bearer(server.command("token", "create", scope, "--scope", scope).stdout.strip())
        for scope in ("read", "agent")
    }
    callers = {}, tokens["agent"], tokens["read"]
    assert [server.http.get(route, headers=headers).status_code for headers in callers] == [401, 403, 200]
    server.command("token", "revoke", "read")
    assert server.http.get(route, headers=tokens["read"]).status_code == 401


async def test_callers_share_a_query_but_never_one_that_began_before_they_asked():
    began, release = [], asyncio.Event()

    async def query(key):
        began.append(number := len(began))
        await release.wait()
        return number

    shared = Shared(query)
    early = [asyncio.create_task(shared("k")) for _ in range(3)]
    while not began:
        await asyncio.sleep(0)
    late = [asyncio.create_task(shared("k")) for _ in range(3)]
    early.pop().cancel()
    release.set()
    assert await asyncio.gather(*early, *late) == [0, 0, 1, 1, 1]


def test_a_large_report_streams_with_each_runs_own_samples(sqlite_server):
    runs = {
        label: np.random.default_rng(size).uniform(1, 2, size).tolist()
        for label, size in (("a", 4096), ("b", 3), ("c", 70_000), ("d", 1))
    }
    sheet = "label,iteration_ms\n" + "".join(f"{label},{each!r}\n" for label in runs for each in runs[label])
    response = sqlite_server.http.post("/imports", params={"name": '"iteration_ms":['}, content=sheet)
    assert "content-length" not in response.headers
    assert {
        run["label"]: run["iteration_ms"] for run in json.loads(response.content)["result"]["runs"]
    } == runs


def test_filters_combine_across_pages(server):
    for at in range(12):
        tags = "combined=yes", f"two={at % 2}", f"three={at % 3}"
        server.http.post("/imports", params={"name": f"n{at}", "tag": tags}, json={"iteration_ms": [1]})
    query = {"tag": ["combined=yes", "two=0", "three=0"], "kind": "import", "status": "succeeded", "limit": 1}
    first = server.http.get("/jobs", params=query).json()
    second = server.http.get("/jobs", params=query | {"cursor": first["next_cursor"]}).json()
    assert [[job["name"] for job in page["items"]] for page in (first, second)] == [["n6"], ["n0"]]
    assert second["next_cursor"] is None


def test_a_page_and_a_history_of_large_reports_are_bounded_by_their_bytes(new_server):
    server = new_server(start=False, run_jobs="false").start()
    ids = [server.http.post("/imports?name=wide", json={"iteration_ms": [1]}).json()["id"] for _ in range(10)]
    # A real report of 2 MB has thousands of runs, which take seconds to import. One long label is as large.
    with contextlib.closing(sqlite3.connect(server.data_dir / "benchd.db")) as database, database:
        database.execute("UPDATE jobs SET result = json_set(result, '$.runs[0].label', ?)", ["x" * 2 * 10**6])
    listed, query = [], {}
    while query.get("cursor", "") is not None:
        page = server.http.get("/jobs", params=query)
        assert 2 * 10**6 < len(page.content) < 5 * 2**20
        listed += [job["id"] for job in page.json()["items"]]
        query["cursor"] = page.json()["next_cursor"]
    assert listed == ids[::-1]
    for limit, is_cut in ((10, True), (1, False)):
        assert (
            server.http.get("/history", params={"name": "wide", "limit": limit})
            .json()
            .get("truncated", False)
            == is_cut
        )


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"iterations": 1_000_000, "sweep": {"threads": list(range(1, 12))}}, "BENCHD_MAX_JOB_SAMPLES"),
        ({"cpu_masks": [999], "sweep": {"threads": [1, 2]}}, "cpu_masks"),
        ({"sweep": {"cpu_masks": [[0], [999]]}}, "cpu_masks"),
        ({"runtime": "onnxruntime", "sweep": {"threads": [1, 2]}}, "runtime"),
        ({"model": "conv_chain_10.tflite", "sweep": {"shape": [[3], [4]]}}, "shape"),
    ],
)
def test_a_sweep_is_refused_at_submission_like_a_single_job(sqlite_server, fields, cause):
    assert cause in problem(sqlite_server.http.post("/jobs", json=JOB | fields), 422)
