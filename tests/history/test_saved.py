import json

import pytest

from benchd.reports import ReportFormat
from tests.support.history import imported, recorded


@pytest.fixture
def offline(new_server):
    """Runs `benchd report` on a file, where there is no server and no database."""
    place = new_server(start=False)

    def report(content, *flags):
        (place.folder / "saved.json").write_bytes(content)
        done = place.command("report", "saved.json", *flags)
        assert not place.data_dir.exists()
        return done

    return report


def test_a_saved_report_and_suite_read_as_the_server_gives_them(sqlite_server, offline):
    entry = {"name": "saved", "model": "add.tflite", "iterations": 3, "budgets": {"p50_ms": 1e-9}}
    suite = sqlite_server.http.post("/suites?wait=90", json={"models": [entry]}).json()
    for route in (f"/suites/{suite['id']}", f"/reports/{suite['reports'][0]['id']}"):
        saved = sqlite_server.http.get(route)
        assert json.loads(offline(saved.content, "--json").stdout) == saved.json()
        assert "NOT PASSED" in offline(saved.content).stdout
        for format in ("markdown", "junit", "csv"):
            done, served = (
                offline(saved.content, "--format", format),
                sqlite_server.http.get(f"{route}?format={format}"),
            )
            assert (done.returncode, done.stdout.splitlines()) == (1, served.text.splitlines())


def test_a_list_a_page_and_a_later_releases_report_are_read(sqlite_server, offline):
    reports = [recorded(sqlite_server, "saved list"), imported(sqlite_server, "saved list")]
    reports[0]["job"]["a_later_field"] = 1
    page = sqlite_server.http.get("/jobs?name=saved list").content
    for content in (page, json.dumps(reports).encode("utf-16")):
        done = offline(content)
        assert (done.returncode, done.stdout.count("PASSED")) == (0, 2)
    for format in set(ReportFormat) - {ReportFormat.BAND}:
        assert "saved list" in offline(page, "--format", format).stdout


def test_a_file_that_is_no_whole_report_is_refused_with_the_cause(sqlite_server, offline):
    report = imported(sqlite_server, "damaged")
    for content, cause in [
        (json.dumps(report)[:200], "cut off"),
        (json.dumps(report | {"status": "fine"}), "status"),
        (json.dumps([report, 1]), "[1]"),
        (sqlite_server.http.get("/reports/none").text, "there is no job"),
        ("[]", "empty list"),
    ]:
        done = offline(content.encode())
        assert (done.returncode, cause in done.stderr) == (2, True), done.stderr
