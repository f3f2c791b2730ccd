"""Whatever a report holds, its exports are safe to print, and its Markdown fits in a comment."""

import html
import json
import re
import unicodedata

import pytest

from app.cli.output import emit_json
from app.cli.views import render
from app.formats import EXPORTS
from benchd import Report
from benchd.reports import ReportFormat
from tests.support import outputs

COMMENT_LIMIT = 65_536
CONTROLS = "\x1b]0;title\x07\x9b31m\x7f\u202e\u2066"


def controls_in(text):
    return {each for each in text if unicodedata.category(each) in ("Cc", "Cf")} - set("\r\n")


def markdown(*reports):
    return EXPORTS[ReportFormat.MARKDOWN].write(reports)


def imported(sqlite_server, sheet, **query):
    return Report.model_validate(sqlite_server.http.post("/imports", params=query, content=sheet).json())


@pytest.fixture(scope="module")
def steering(sqlite_server):
    sheet = f'label,iteration_ms\n"a{CONTROLS}\nPASSED",9\nb,1\n'
    return imported(sqlite_server, sheet, name="net\u202e", tag="who=\u202eme", budget="max_ms=5")


@pytest.mark.parametrize("format", ["markdown", "html", "csv", "junit", "bencher", "github-action-benchmark"])
def test_no_export_holds_a_control_character(sqlite_server, steering, format):
    text = sqlite_server.http.get(f"/reports/{steering.id}", params={"format": format}).text
    if format in ("bencher", "github-action-benchmark"):
        text = " ".join(each if isinstance(each, str) else each["name"] for each in json.loads(text))
    if format == "html":
        text = html.unescape(text)
    assert (controls_in(text), "\ufffd31m\ufffd\ufffd\ufffd PASSED" in text) == (set(), True)


def test_nor_do_samples_and_profiles(sqlite_server, steering):
    profiled = imported(
        sqlite_server, outputs.OPERATOR_CSV.replace("SOFTMAX", CONTROLS).replace("scores", CONTROLS)
    )
    for route in (
        f"{steering.id}/iterations?format=csv",
        f"{profiled.id}/profile?format=csv",
        f"{profiled.id}/trace",
    ):
        text = sqlite_server.http.get(f"/reports/{route}").text
        assert (controls_in(text), "title\ufffd" in text) == (set(), True), route


def test_nor_does_bands_text(sqlite_server):
    job = {
        "schedulers": ["round_robin"],
        "execution_mode": "stream",
        "running_time_ms": 20,
        "models": [{"graph": "add.tflite"}],
    }
    report = Report.model_validate(sqlite_server.run(**job))
    report.result.models[0].graph = f"a{CONTROLS}\n<Option>"
    text = EXPORTS[ReportFormat.BAND].write([report])
    assert (controls_in(text), text.count("\n<Option>"), "title" in text) == (set(), 0, True)


def test_a_name_cannot_steer_the_terminal_or_forge_the_outcome(steering, capsys):
    text = render(steering)
    assert (controls_in(text), re.findall(r"(?m)^\s*PASSED", text)) == (set(), [])
    emit_json([document := steering.model_dump_json()])
    printed = capsys.readouterr().out
    assert (controls_in(printed), json.loads(printed)) == (set(), json.loads(document))


@pytest.fixture(scope="module")
def crowded(sqlite_server):
    rows = "".join(f"{'long_name/' * 15}{at},{10 + at}\n" for at in range(600))
    return imported(sqlite_server, f"label,iteration_ms\nquick,1\n{rows}", budget="max_ms=5")


def test_markdown_of_many_missed_budgets_keeps_the_worst_and_counts_the_rest(crowded):
    text = markdown(crowded)
    assert len(text) < COMMENT_LIMIT
    assert "/599 is 609 against a budget of 5" in text
    assert "and 595 more missed, of 601 budgets" in text
    assert re.findall(r"/(\d+) \(imported\)", text) == [str(at) for at in range(599, 499, -1)]
    assert (text.count("**missed**"), text.count("| and 501 more |")) == (100, 2)


def test_markdown_fits_whatever_the_length_of_its_texts(crowded):
    report, long = crowded.model_copy(deep=True), "@\U0001d41a" * 20_000
    report.warnings = [{"code": "a", "message": long}] * 200
    report = Report.model_validate(dict(report) | {"tags": {"a": long}})
    for each in report.budgets:
        each.subject = long
    text = markdown(report)
    assert (len(text.encode()) < COMMENT_LIMIT, text.partition("\n")[0].endswith("not passed")) == (
        True,
        True,
    )


def test_markdown_of_many_reports_shortens_them_before_it_leaves_out_the_best(sqlite_server, crowded):
    text = markdown(*[crowded] * 5)
    assert (len(text) < COMMENT_LIMIT, text.count("### benchd")) == (True, 5)
    text = markdown(*[imported(sqlite_server, "iteration_ms\n1")] * 999, crowded)
    sections = re.findall(r"### benchd: .*: (.*)", text)
    assert (len(text) < COMMENT_LIMIT, sections[:2]) == (True, ["not passed", "passed"])
    assert "1,000 reports: 1 not passed, 999 passed" in text
    assert f"comment: {1000 - len(sections)} ({1000 - len(sections)} passed)" in text
