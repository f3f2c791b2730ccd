"""A copy of benchd gains a metric by one line in the table."""

import contextlib
import csv
import json
import re
import shutil

import pytest

from scripts.browser import chromium, settle
from tests.support import models
from tests.support.programs import ROOT, required
from tests.support.server import Server, problem

OPENING = "EXTRA_METRICS: list[Metric] = ["
LINE = (
    'Metric("steadiness", "steadiness", "share", higher_is_better=True,'
    ' get=lambda run: run.min_ms / run.max_ms if getattr(run, "max_ms", None) else None),'
)
TIMINGS = "iteration_ms\n1\n2\n4\n"
"""Its steadiness is 0.25."""


@pytest.fixture(scope="module")
def extended(tmp_path_factory):
    source = tmp_path_factory.mktemp("source")
    table = shutil.copytree(ROOT / "sdk" / "benchd", source / "benchd") / "metrics.py"
    table.write_text(table.read_text().replace(OPENING, f"{OPENING}\n    {LINE}"))
    with contextlib.closing(Server(tmp_path_factory.mktemp("server"))) as server:
        server.environment["PYTHONPATH"] = f"{source}:{ROOT}"
        server.start().put("add.tflite", models.add())
        yield server


def imported(server, name, budget):
    answer = server.http.post("/imports", params={"name": name, "budget": budget}, content=TIMINGS)
    return server.finished(answer.raise_for_status().json()["id"])


@pytest.fixture(scope="module")
def report(extended):
    return imported(extended, "steady", "steadiness=0.25")


def test_it_is_a_budget_in_its_own_direction(extended, report):
    assert (report["passed"], report["budgets"][0]["value"]) == (True, 0.25)
    assert imported(extended, "unsteady", "steadiness=0.26")["passed"] is False
    misspelt = extended.http.post("/jobs", json={"model": "add.tflite", "budgets": {"steadines": 1}})
    assert "did you mean 'steadiness'" in problem(misspelt, 422)


def test_it_is_in_history(extended, report):
    (series,) = extended.http.get("/history?name=steady").json()["series"]
    assert [point["metrics"] for point in series["points"]] == [{"steadiness": 0.25}]


def test_it_is_in_the_exports(extended, report):
    def export(format):
        return extended.http.get(f"/reports/{report['id']}?format={format}").raise_for_status().text

    assert re.search(r"\| Steadiness \|\n.*\n.*\| 25\.0% \|\n", export("markdown"))
    assert [row["steadiness"] for row in csv.DictReader(export("csv").splitlines())] == ["0.25"]
    assert "steadiness" in export("junit")
    (benchmark,) = json.loads(export("bencher")).values()
    assert benchmark["steadiness"] == {"value": 0.25}
    inverted = json.loads(export("github-action-benchmark"))[-1]
    assert (inverted["unit"], inverted["value"]) == ("1/(share)", 4)


def test_it_is_in_the_commands_headline(extended):
    (extended.folder / "timings.csv").write_text(TIMINGS)
    assert re.search(r"steadiness\n.*\n.* 25\.0%\n", extended.command("report", "timings.csv").stdout)


def test_it_is_in_the_dashboards_tiles_and_tables(extended, report):
    measured = extended.run(model="add.tflite", iterations=5)
    served = extended.http.get(f"/reports/{measured['id']}/metrics").json()["metrics"][-1]
    assert served["values"] == [measured["result"]["min_ms"] / measured["result"]["max_ms"]]
    with contextlib.ExitStack() as stack:
        with required():
            page = stack.enter_context(chromium()).new_page()

        def texts(report_id, selector):
            page.goto(f"{extended.url}/#/reports/{report_id}")
            page.wait_for_selector(selector)
            settle(page)
            return page.locator(selector).all_inner_texts()

        tiles = ["p50", "p95", "p99", "Throughput", "Peak memory", "Steadiness"]
        assert texts(measured["id"], ".tiles dt") == tiles
        assert texts(report["id"], "[aria-label='More metrics'] td.figure") == ["25.0%"]
