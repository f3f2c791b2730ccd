import csv
import hashlib
import json
from datetime import UTC, datetime, timedelta, timezone

import pytest

import benchd
from app.api import job_lists
from app.formats.summary_csv import summary_csv
from app.store import tables
from app.store.filters import JobFilter
from app.store.queue import NewJob
from tests.support import awkward, models
from tests.support.history import imported, recorded
from tests.support.server import problem

RELEASED_COLUMNS = (
    "id,kind,name,pool,status,passed,run,caveat,device,threads,iterations,p50_ms,p95_ms,p99_ms,mean_ms,min_ms,"
    "max_ms,stddev_ms,first_call_ms,load_ms,peak_rss_bytes,throughput_items_per_s,delegated_share,requests,"
    "completed,throughput_requests_per_s,slo_satisfaction,verdict,change_pct,low_pct,high_pct,"
)


def rows(text):
    return list(csv.DictReader(text.splitlines()))


def test_jobs_are_filtered_by_outcome_time_and_the_start_of_their_id(server):
    a, b, c = (imported(server, "filtered", ms, budget="mean_ms=5") for ms in (1, 9, 2))
    in_tokyo = datetime.fromisoformat(b["created_at"]).astimezone(timezone(timedelta(hours=9)))
    with benchd.Client(server.url) as client:
        for filters, expected in [
            ({"passed": True}, [c, a]),
            ({"passed": False}, [b]),
            ({"since": b["created_at"]}, [c, b]),
            ({"until": in_tokyo}, [a]),
            ({"since": in_tokyo, "until": c["created_at"]}, [b]),
            ({"since": in_tokyo.date() - timedelta(days=1), "passed": True}, [c, a]),
            ({"until": "2001-01-01"}, []),
            ({"id_prefix": b["id"][:11]}, [b]),
        ]:
            found = [each.id for each in client.jobs(name="filtered", **filters)]
            assert found == [each["id"] for each in expected], filters


@pytest.mark.parametrize(
    "query", ["since=2026", "until=yesterday", "since=0001-01-01T00:00%2B09:00", "format=xml"]
)
def test_a_bad_filter_is_refused_by_name(sqlite_server, query):
    assert problem(sqlite_server.http.get(f"/jobs?{query}"), 422).startswith(query.partition("=")[0])


async def queued(store, count):
    return [await store.queue.add(NewJob(benchd.LatencyJob(model="m", name="m"))) for _ in range(count)]


async def test_times_are_filtered_rightly_after_the_clock_was_set_back(store):
    ids = await queued(store, 5)
    for job_id, day in zip(ids, (1, 8, 2, 9, 3), strict=True):
        row = tables.jobs.update().where(tables.jobs.c.id == job_id)
        await store.database.change(row.values(created_at=datetime(2020, 1, day, tzinfo=UTC)))
    page = await store.reports.page(JobFilter(since=datetime(2020, 1, 5, tzinfo=UTC)), None, 9)
    assert [each.id for each in page.items] == [ids[3], ids[1]]


async def test_a_list_as_csv_goes_on_past_a_page(store, monkeypatch):
    monkeypatch.setattr(job_lists, "_AT_A_TIME", 2)
    ids = await queued(store, 5)
    answer = await job_lists.as_csv(store.reports, JobFilter(), None, None)
    assert [row["id"] for row in rows("".join([part async for part in answer.body_iterator]))] == ids[::-1]


def test_csv_and_json_hold_every_job_unless_a_limit_is_given(sqlite_server, command):
    ids = [imported(sqlite_server, "many", 1 + (at >= 30), tag=f"commit=c{at}")["id"] for at in range(52)][
        ::-1
    ]
    served = sqlite_server.http.get("/jobs?name=many&format=csv").text
    assert [row["id"] for row in rows(served)] == ids
    assert rows(sqlite_server.http.get("/jobs?name=many&format=csv&limit=2").text) == rows(served)[:2]
    assert rows(command("jobs", "--name", "many", "--format", "csv").stdout) == rows(served)
    assert [each["id"] for each in json.loads(command("jobs", "--name", "many", "--json").stdout)] == ids
    table = command("jobs", "--name", "many")
    assert [each[:8] in table.stdout for each in ids] == [True] * 20 + [False] * 32
    assert "raise --limit" in table.stderr
    assert command("jobs", "--since", "soon", "--format", "csv", exits=2).stdout == ""

    shown = command("history", "many", "--points", 5).stdout
    assert f"+100.0%, from 1.000 to 2.000 ms, at {ids[21][:8]}" in shown
    assert ("47 earlier points" in shown, ids[4][:8] in shown, ids[5][:8] in shown) == (True, True, False)

    shared = max("0123456789abcdef", key=[each[0] for each in ids].count)
    assert "several ids start with" in command("withdraw", shared, exits=2).stderr


def test_a_baseline_report_may_be_a_short_id(sqlite_server, command):
    baseline = recorded(sqlite_server, "short")
    (sqlite_server.folder / "short.tflite").write_bytes(models.add((1, 8), "MUL"))
    flags = "--baseline-report", baseline["id"][:8], "--max-time-s", 0.1, "--budget", "p50_ms=1e-9", "--json"
    report = json.loads(command("compare", "short.tflite", *flags, exits=1).stdout)
    assert report["job"]["baseline_report"] == baseline["id"]
    sides = rows(sqlite_server.http.get(f"/reports/{report['id']}?format=csv").text)
    assert [(row["run"], row["model"]) for row in sides] == [
        ("baseline", baseline["files"][0]["name"]),
        ("candidate", "short.tflite"),
    ]


def test_each_row_says_when_where_and_on_which_model_it_was_measured(sqlite_server):
    contents = {"narrow.tflite": models.add((1, 55)), "lookup55.tflite": models.lookup(55)}
    for name, content in contents.items():
        sqlite_server.put(name, content)
    tags = {"branch": 'a,b="c" é', "commit": "1"}
    sweep = {"model": list(contents), "xnnpack": [True, False]}
    report = sqlite_server.run(sweep=sweep, iterations=3, check=False, tags=tags)
    text = sqlite_server.http.get(f"/reports/{report['id']}?format=csv").text
    assert text.startswith(RELEASED_COLUMNS)
    assert [(row["model"], row["model_sha256"], int(row["model_bytes"])) for row in rows(text)] == [
        (name, hashlib.sha256(content).hexdigest(), len(content))
        for name, content in contents.items()
        for _ in "ab"
    ]
    row, runtime = rows(text)[0], report["result"]["runs"][0]["result"]["runtime"]
    assert datetime.fromisoformat(row["created_at"]) == datetime.fromisoformat(report["created_at"])
    assert (row["machine"], json.loads(row["tags"])) == (report["machine"]["name"], tags)
    assert {"name": row["runtime"], "version": row["runtime_version"]} == runtime


def test_the_size_in_a_report_that_lacks_it_counts_the_weights(sqlite_server):
    graph, weights = awkward.onnx_with_external_data("listed.onnx_data")
    sqlite_server.put("listed.onnx_data", weights, "files")
    sqlite_server.put("listed.onnx", graph)
    report = recorded(sqlite_server, "with weights", "listed.onnx")
    size_bytes = report["result"].pop("model_bytes")
    (row,) = rows(summary_csv([benchd.Report.model_validate(report)]))
    assert int(row["model_bytes"]) == size_bytes == len(graph) + len(weights)
