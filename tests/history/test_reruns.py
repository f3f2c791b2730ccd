import csv

from tests.support import models, scenarios
from tests.support.history import baseline_of, compared, imported, points_of, recorded, rerun
from tests.support.server import codes, problem


def test_a_rerun_is_no_baseline_and_no_point_of_history_but_a_plain_post_is_both(server):
    old, new = (recorded(server, "rerun") for _ in range(2))
    again = rerun(server, old)
    assert (again["passed"], again["rerun_of"], again["tags"]) == (True, old["id"], old["tags"])
    assert baseline_of(server, "rerun") == new["id"]
    assert points_of(server, "rerun") == [old["id"], new["id"]]
    assert old["id"] in problem(compared(server, "rerun", {"report": again["id"]}), 422)

    posted = server.run(**old["job"])
    assert not {"rerun_of", "withdrawn"} & posted.keys()
    assert baseline_of(server, "rerun") == points_of(server, "rerun")[-1] == posted["id"]


def test_a_rerun_has_its_originals_file_names_whatever_the_bytes_are_called_since(sqlite_server):
    content = models.add((1, 77))
    sqlite_server.put("mine.tflite", content)
    original = sqlite_server.run(sweep={"model": ["mine.tflite", "add.tflite"]}, iterations=3, check=False)
    sqlite_server.put("theirs.tflite", content)
    again = rerun(sqlite_server, original)
    assert again["files"] == original["files"]
    assert [run["label"] for run in again["result"]["runs"]] == ["model=mine.tflite", "model=add.tflite"]
    assert sqlite_server.http.get("/jobs?model=mine.tflite").json()["items"][0]["id"] == again["id"]


def test_a_comparison_that_had_no_baseline_is_not_compared_with_itself(sqlite_server):
    original = sqlite_server.run(
        name="first of its name",
        baseline={"latest": {}},
        candidate={"model": "add.tflite", "iterations": 3},
        allow_missing_baseline=True,
    )
    again = rerun(sqlite_server, original)
    assert (again["result"]["verdict"], "missing_baseline" in codes(again)) == ("no_baseline", True)


def test_a_suites_job_is_measured_against_its_old_baseline_and_the_suite_stays(sqlite_server):
    def suite(**query):
        body = {"name": "reruns", "models": [{"name": "in a suite", "model": "add.tflite", "iterations": 3}]}
        body |= {"max_time_s": 0.1}
        return sqlite_server.http.post("/suites", params={"wait": 90, **query}, json=body).json()

    (baseline,) = suite(tag="branch=main")["reports"]
    gate = suite(baseline_latest="branch=main")
    assert gate["reports"][0]["result"]["same_file"]
    recorded(sqlite_server, "in a suite", "residual.tflite")
    again = rerun(sqlite_server, gate["reports"][0])
    assert (again["job"]["baseline_report"], again["files"]) == (baseline["id"], baseline["files"])
    assert (again["result"]["pairs"] > 0, "suite" in again) == (True, False)
    assert sqlite_server.http.get(f"/suites/{gate['id']}").json() == gate


def test_a_scenario_runs_again_and_its_rows_name_their_models(sqlite_server):
    names = ["residual.tflite", "add.tflite"]
    original = sqlite_server.run(**scenarios.config(*names))
    again = rerun(sqlite_server, original)
    text = sqlite_server.http.get(f"/reports/{again['id']}?format=csv").text
    assert [(row["run"], row["model"], row["rerun_of"]) for row in csv.DictReader(text.splitlines())] == [
        (name, name, original["id"]) for name in names
    ]


def test_an_import_cannot_be_run_again(sqlite_server):
    answer = sqlite_server.http.post(f"/reports/{imported(sqlite_server, 'elsewhere')['id']}/rerun")
    assert "run that tool again" in problem(answer, 409)


def test_the_command_takes_a_short_id_and_exits_as_the_rerun_does(sqlite_server, command):
    original = recorded(sqlite_server, "over budget", budgets={"p50_ms": 1e-9})
    assert f"rerun of    {original['id']}" in command("rerun", original["id"][:8], exits=1).stdout
