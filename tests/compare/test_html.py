"""The HTML file's content. tests/dashboard/test_html_file.py opens it in a browser."""

import re
from html.parser import HTMLParser

import pytest

from app.formats.html.pages import MOST_BYTES, reports_html, suite_html
from app.formats.numbers import number
from benchd import Report, Suite
from benchd.suites import MAX_JOBS, Cell, Row
from tests.support.outcomes import NASTY, failed_in_part, gated_suite

ALLOWED = {
    *(
        "html",
        "head",
        "meta",
        "title",
        "style",
        "body",
        "header",
        "section",
        "h1",
        "h2",
        "h3",
        "p",
        "a",
        "strong",
    ),
    *("div", "table", "thead", "tbody", "tr", "th", "td", "ul", "li"),
    *("figure", "figcaption", "svg", "rect", "line", "circle", "text"),
}


class Parsed(HTMLParser):
    """It fails on anything that could run or fetch."""

    def __init__(self, document):
        super().__init__()
        self.texts, self.elements = [], []
        self.feed(document)
        assert document.isascii()
        assert not re.search(r"url\(|@import", document)

    def handle_starttag(self, tag, attributes):
        assert tag in ALLOWED
        for name, value in attributes:
            assert not re.match("on|src|style", name)
            assert name != "href" or value.startswith("#")
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)

    def all(self, tag, attribute):
        return [attributes[attribute] for name, attributes in self.elements if name == tag]


@pytest.fixture(scope="module")
def latency(sqlite_server):
    job = {"name": NASTY, "tags": {"who": NASTY}, "budgets": {"p50_ms": 1e-9}}
    return sqlite_server.run(model="add.tflite", iterations=20, **job)


def served(server, route):
    answer = server.http.get(route, params={"format": "html"})
    assert answer.headers["content-type"] == "text/html; charset=utf-8"
    assert re.fullmatch("default-src 'none'; .*; sandbox", answer.headers["content-security-policy"])
    return answer.text


def test_a_report_has_its_own_figures_in_the_table_and_the_plot(sqlite_server, latency):
    route, result = f"/reports/{latency['id']}", latency["result"]
    text = served(sqlite_server, route)
    assert served(sqlite_server, route) == text  # The second answer comes from memory.
    page = Parsed(text)
    assert {f"{NASTY} on local: ", number(result["p50_ms"]), "not passed", "missed"} <= set(page.texts)
    shares = [100 * result[f"{name}_ms"] / result["max_ms"] for name in ("min", "p50", "p95", "p99", "max")]
    assert [float(each[:-1]) for each in page.all("rect", "width")] == pytest.approx(shares, abs=0.01)
    printed = sqlite_server.command(
        "report", latency["id"], "--format", "html", "--server", sqlite_server.url
    )
    assert (printed.returncode, printed.stdout) == (1, text)


def test_every_kind_and_state_has_a_section_and_the_worst_comes_first(sqlite_server, latency):
    sheet = "label,iteration_ms\n<b>one</b>,1\ntwo,4\n"
    imported = sqlite_server.http.post("/imports", content=sheet).json()
    failed = sqlite_server.run(model="add.tflite", device="NPU")
    queued = latency | {"id": "queued", "status": "queued", "passed": None, "result": None, "budgets": []}
    found = [imported, *failed_in_part(sqlite_server).values(), queued, failed, latency]
    page = Parsed(reports_html([Report.model_validate(each) for each in found]))
    expected = [latency, failed, queued, *found[1:4], imported]
    assert page.all("section", "id") == [f"report-{each['id']}" for each in expected]
    assert page.all("a", "href") == [f"#{each}" for each in page.all("section", "id")]
    assert "7 reports: 2 not passed, 1 no verdict, 4 passed, of which 3 failed in part" in page.texts
    assert {"<b>one</b> (imported): 1.000 ms", "Operators timed", "Dropped"} <= set(page.texts)
    assert any(failed["error"]["message"] in each for each in page.texts)


def test_a_suite_starts_with_its_table_and_then_has_each_report(sqlite_server):
    suite = gated_suite(sqlite_server)
    text = served(sqlite_server, f"/suites/{suite['id']}")
    page, cells = Parsed(text), [row["cells"][0] for row in suite["rows"]]
    assert page.all("section", "id") == [f"report-{each['report']}" for each in cells]
    top = Parsed(text.partition("</header>")[0]).texts
    assert [each for each in top if each in (NASTY, "unclear", "same")] == [NASTY, "unclear", "same"]
    assert {each["words"] for each in cells} <= set(top)
    assert any("at most 1%" in each for each in top)
    assert (len(page.all("svg", "role")), "candidate (not run)" in page.texts) == (3, True)


def test_the_file_is_bounded_and_says_what_it_leaves_out(sqlite_server, latency):
    long = "\U0001d41a" * 3000
    report = Report.model_validate(latency | {"warnings": [{"code": "a", "message": long}] * 300})
    text = reports_html([report])
    assert (len(text) < MOST_BYTES, "and 200 more" in text) == (True, True)

    suite, pools = Suite.model_validate(gated_suite(sqlite_server)), [f"{at}{long}" for at in range(MAX_JOBS)]
    cells = {pool: Cell(pool=pool, report=report.id, passed=False, words=long) for pool in pools}
    rows = [Row(name=long, cells=[cells[pool] if each is pool else None for each in pools]) for pool in pools]
    text = suite_html(suite.model_copy(update={"pools": pools, "rows": rows, "reports": [report]}))
    assert (len(text) < MOST_BYTES, text.count('<td class="cell"')) == (True, MAX_JOBS)
    assert f"small: {MAX_JOBS - text.count('<section')} reports" in text
