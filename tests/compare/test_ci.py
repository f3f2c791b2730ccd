import csv
import json
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from app.models.tflite import networks
from tests.support.programs import BENCHD, ROOT, missing
from tests.support.server import problem

RECIPES = ROOT / "configs" / "ci"
NASTY = "=a|b <img src=x> [c](d) *e* `f` @team \uffff"


@pytest.fixture(scope="module")
def exported(sqlite_server):
    job = {
        "name": NASTY,
        "tags": {"who": NASTY},
        "budgets": {"p50_ms": 1e-9, "max_ms": 1e6},
        "max_time_s": 0.001,
    }
    report = sqlite_server.run(baseline="add.tflite", candidate="conv_chain_10.tflite", **job)
    return (
        report,
        lambda format: sqlite_server.http.get(f"/reports/{report['id']}", params={"format": format}).text,
    )


def test_names_stay_text_in_markdown(exported):
    html = MarkdownIt("commonmark").enable("table").render(exported[1]("markdown"))
    assert html.count("=a|b &lt;img src=x&gt; [c](d) *e* `f` @\u200bteam") == 2
    assert (html.count("<table>"), "10 CONV_2D added" in html) == (2, True)


def test_junit_has_a_case_for_the_verdict_and_each_budget(exported):
    (suite,) = ElementTree.fromstring(exported[1]("JUnit"))
    assert suite.get("name") == NASTY.replace("\uffff", "\ufffd")
    assert [(case.get("name"), case[0].tag) for case in suite.iter("testcase")] == [
        ("comparison", "error"),
        ("p50_ms", "failure"),
        ("max_ms", "system-out"),
    ]
    assert [suite.get(count) for count in ("tests", "failures", "errors")] == ["3", "1", "1"]


def test_csv_and_trackers_give_the_candidates_figures_in_their_units(exported):
    report, export = exported
    p50_ms = report["result"]["candidate"]["p50_ms"]
    _, row = csv.DictReader(export("csv").splitlines())
    assert (row["name"], float(row["p50_ms"]), row["verdict"]) == (f"'{NASTY}", p50_ms, "inconclusive")
    assert json.loads(export("bencher"))[NASTY]["latency"]["value"] == p50_ms * 1e6
    (entry,) = json.loads(export("github-action-benchmark"))
    assert (entry["name"], entry["unit"], entry["value"], type(entry["range"])) == (NASTY, "ms", p50_ms, str)


def test_a_failed_job_is_no_empty_success_in_any_format(sqlite_server, tmp_path):
    route = f"/reports/{sqlite_server.run(model='add.tflite', device='NPU')['id']}"
    assert "needs a result" in problem(sqlite_server.http.get(f"{route}?format=bencher"), 409)
    assert 'errors="1"' in sqlite_server.http.get(f"{route}?format=junit").text
    assert "not passed" in sqlite_server.http.get(f"{route}?format=markdown").text
    assert (
        sqlite_server.command(
            "report", route.rpartition("/")[2], "--format", "bencher", "--server", sqlite_server.url
        ).returncode
        == 3
    )


def test_several_reports_make_one_document(sqlite_server, tmp_path):
    for name in "ab":
        (tmp_path / name).write_bytes(networks.conv_chain(1))
    done = sqlite_server.command(
        "run",
        tmp_path / "a",
        tmp_path / "b",
        "--iterations",
        1,
        "--format",
        "bencher",
        "--server",
        sqlite_server.url,
    )
    assert list(json.loads(done.stdout)) == ["a", "b"]


@pytest.fixture
def shell(sqlite_server, tmp_path):
    def run(command):
        environment = sqlite_server.environment | {"BENCHD_URL": sqlite_server.url, "no_proxy": "127.0.0.1"}
        environment["PATH"] = f"{Path(BENCHD).parent}:{environment['PATH']}"
        return subprocess.run(
            ["bash", "-ec", command], cwd=tmp_path, env=environment, capture_output=True, text=True
        )

    return run


@pytest.mark.slow
def test_curl_and_the_command_keep_two_files_of_one_name_apart(shell, tmp_path):
    if not (shutil.which("curl") and shutil.which("jq")):
        missing("curl or jq is not installed")
    for folder, layers in (("main", 2), ("pr", 6)):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "model.tflite").write_bytes(networks.conv_chain(layers))
    slower = shell(f"{RECIPES}/gate.sh main/model.tflite pr/model.tflite")
    assert (slower.returncode, "regressed" in slower.stdout) == (22, True)
    faster = shell("benchd compare pr/model.tflite main/model.tflite --threads 1")
    assert (faster.returncode, "improved" in faster.stdout) == (0, True)


def test_actionlint_accepts_the_workflow():
    if not (program := shutil.which("actionlint")):
        missing("actionlint is not installed")
    done = subprocess.run([program, RECIPES / "github.yml"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
