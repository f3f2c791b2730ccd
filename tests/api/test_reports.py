import csv
import io

import httpx
import pytest

from tests.support.server import problem, until


def test_an_etag_holds_until_the_report_changes(server):
    def get(etag="", **query):
        return server.http.get(f"/reports/{job_id}", headers={"If-None-Match": etag}, params=query)

    with server.busy():
        job_id = server.submit(model="add.tflite", iterations=3)
        queued = get().headers["etag"]
        assert (get(queued).status_code, get(queued).content) == (304, b"")
    finished = get(queued, wait=60)
    assert finished.json()["status"] == "succeeded"
    assert get(f'"other", W/{finished.headers["etag"]}').status_code == 304
    brief = get(finished.headers["etag"], iterations="false").json()
    assert set(finished.json()["result"]) - set(brief["result"]) == {"iteration_ms"}


def test_every_iteration_is_kept_and_reads_alike_in_each_form(server):
    report = server.run(model="add.tflite", iterations=150_000)
    route, paged, query = f"/reports/{report['id']}/iterations", [], {"limit": 50_000}
    while query.get("cursor", "") is not None:
        page = server.http.get(route, params=query).json()
        paged += page["items"]
        query["cursor"] = page["next_cursor"]
    rows = list(csv.DictReader(io.StringIO(server.http.get(route, params={"format": "CSV"}).text)))
    assert len(paged) == 150_000
    assert paged == report["result"]["iteration_ms"] == [float(row["iteration_ms"]) for row in rows]
    assert rows[-1]["iteration"] == "149999"


def test_the_gate_opens_only_for_a_job_that_passed(server):
    def gate(job_id, wait=60):
        return server.http.get(f"/reports/{job_id}/gate?wait={wait}")

    with server.busy() as running:
        assert "still running" in problem(gate(running, wait=0), 409)
        assert "still running" in problem(server.http.get(f"/reports/{running}/iterations"), 409)
    assert "cancelled" in problem(gate(running), 409)
    assert "p99_ms is" in problem(gate(server.submit(model="add.tflite", budgets={"p99_ms": 1e-9})), 409)
    assert gate(server.submit(model="add.tflite")).json()["passed"] is True


def test_a_wait_ends_when_its_client_hangs_up(sqlite_server):
    def answered():
        return [
            line
            for line in sqlite_server.http.get("/metrics").text.splitlines()
            if "/gate" in line and "_count" in line
        ]

    with sqlite_server.busy() as job_id:
        before = answered()
        with pytest.raises(httpx.ReadTimeout):
            sqlite_server.http.get(f"/reports/{job_id}/gate?wait=3600", timeout=0.2)
        until(lambda: answered() != before)
