import csv
import json

from tests.support import outputs
from tests.support.server import problem


def test_one_call_makes_a_finished_report_in_a_new_pool(server):
    query = "pool=phones&machine=pixel&name==net&tag=branch=main&budget=mean_ms=5&budget=p99_ms=9"
    response = server.http.post(f"/imports?{query}", content=outputs.BENCHMARK_MODEL)
    report = response.json()
    assert (response.status_code, report["kind"], report["status"], report["tags"]) == (
        201,
        "import",
        "succeeded",
        {"branch": "main"},
    )
    assert (report["machine"]["name"], report["machine"]["cpu"], report["result"]["source"]) == (
        "pixel",
        None,
        "benchmark_model",
    )
    assert report["result"]["runs"][0]["p99_ms"] is None
    assert ([(each["name"], each["met"]) for each in report["budgets"]], report["passed"]) == (
        [("p99_ms", False), ("mean_ms", True)],
        False,
    )
    route = response.headers["location"]
    assert server.http.get(route).json() == report
    assert server.http.get(f"{route}/profile").json()["imported"]
    assert "'=scores" in server.http.get(f"{route}/profile?format=csv").text
    (row,) = csv.DictReader(server.http.get(f"{route}?format=csv").text.splitlines())
    assert (row["name"], row["caveat"], row["mean_ms"], row["p99_ms"]) == ("'=net", "imported", "4.1", "")
    assert "holds only imports" in problem(
        server.http.post("/jobs?pool=phones", json={"model": "add.tflite"}), 422
    )


def test_plain_timings_keep_their_samples_which_can_be_imported_again(server):
    report = server.http.post("/imports", files={"any": ("times.json", '{"iteration_ms": [3, 1, 2]}')}).json()
    (run,) = report["result"]["runs"]
    assert (report["name"], report["pool"], run["iteration_ms"], run["p50_ms"]) == (
        "times.json",
        "imports",
        [3, 1, 2],
        2,
    )
    again = server.http.post(
        "/imports", content=server.http.get(f"/reports/{report['id']}/iterations?format=csv").content
    )
    assert again.json()["result"] == report["result"]


def test_cycles_are_left_out_of_a_trace(sqlite_server):
    report = sqlite_server.http.post("/imports", content=outputs.DIAGVIEW_TEXT).json()
    events = sqlite_server.http.get(f"/reports/{report['id']}/trace").json()["traceEvents"]
    assert [each["dur"] for each in events if each["ph"] == "X" and each["tid"] == 2] == [90]


def test_a_refused_import_leaves_nothing(sqlite_server):
    before = sqlite_server.stored_files(), sqlite_server.http.get("/machines").json()["pools"]
    assert "no format" in problem(sqlite_server.http.post("/imports?pool=never", content="hello"), 422)
    assert "did you mean 'p95_ms'" in problem(
        sqlite_server.http.post("/imports?budget=p95=1", content=outputs.DIAGVIEW_TEXT), 422
    )
    assert "one file" in problem(
        sqlite_server.http.post("/imports", files={"a": ("a", "1"), "b": ("b", "2")}), 422
    )
    assert "keeps no inputs" in problem(
        sqlite_server.http.post("/imports?model=add.tflite", content=outputs.DIAGVIEW_TEXT), 422
    )
    assert (sqlite_server.stored_files(), sqlite_server.http.get("/machines").json()["pools"]) == before


def test_the_command_imports_each_file_and_exits_by_their_budgets(sqlite_server, tmp_path):
    for name, text in (("a.log", outputs.BENCHMARK_MODEL), ("b.csv", outputs.SNPE_BENCH)):
        (tmp_path / name).write_text(text)
    done = sqlite_server.command(
        "import",
        tmp_path / "a.log",
        tmp_path / "b.csv",
        "--budget",
        "mean_ms=5",
        "--json",
        "--server",
        sqlite_server.url,
    )
    assert (done.returncode, [report["passed"] for report in json.loads(done.stdout)]) == (1, [True, False])
