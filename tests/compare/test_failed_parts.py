"""A job passes although one of its runs or models failed, so each view of the outcome must say so."""

import csv
from xml.etree import ElementTree

import pytest

from app.cli.views import render
from benchd import Report
from tests.support.outcomes import failed_in_part


def export(server, report, format):
    return server.http.get(f"/reports/{report['id']}", params={"format": format}).text


@pytest.mark.parametrize(
    ("kind", "words"),
    [("sweep", "1 of 2 failed"), ("calibrate", "1 of 2 failed"), ("scenario", "1 of 4 requests failed")],
)
def test_a_pass_says_how_many_parts_failed(sqlite_server, kind, words):
    report = failed_in_part(sqlite_server)[kind]
    gate = sqlite_server.http.get(f"/reports/{report['id']}/gate").json()
    assert (gate["passed"], gate["reason"]) == (True, f"the job succeeded, but {words}")
    assert render(Report.model_validate(report)).strip().endswith(f"PASSED, but {words}")
    assert export(sqlite_server, report, "markdown").partition("\n")[0].endswith(f": passed, but {words}")
    assert f'<strong class="doubt">passed, but {words}</strong></h1>' in export(sqlite_server, report, "html")
    (cases,) = ElementTree.fromstring(export(sqlite_server, report, "junit"))
    assert [cases.get(count) for count in ("tests", "skipped", "failures", "errors")] == ["2", "1", "0", "0"]
    assert cases.find("testcase[skipped]").get("name") == words


def test_csv_marks_the_run_that_failed(sqlite_server):
    text = export(sqlite_server, failed_in_part(sqlite_server)["sweep"], "csv")
    assert [row["caveat"] for row in csv.DictReader(text.splitlines())] == ["", "failed"]


def test_a_model_of_which_some_operators_were_timed_or_refused_has_not_failed(sqlite_server):
    for known in ({"measured": 1}, {"unsupported": ["ADD"]}):
        report = Report.model_validate(failed_in_part(sqlite_server)["calibrate"])
        report.result.calibrated[1] = report.result.calibrated[1].model_copy(update=known)
        assert (report.failures(), report.reason()) == (None, "the job succeeded and met its budgets")
