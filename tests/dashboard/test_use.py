"""The dashboard as a person uses it: submitting, following, signing in, and what can go wrong."""

import json
import subprocess

import pytest
from playwright.sync_api import expect

from scripts.browser import settle
from tests.support import models

MARKUP = """<img src=x onerror=alert(1)><a href="/x">'$(y)'</a>%{x}"""


def choose(page, folder, files):
    for name, content in files.items():
        (folder / name).write_bytes(content)
    page.locator("input[type=file]").set_input_files([folder / name for name in files])
    expect(page.get_by_role("button", name="Run")).to_be_enabled()


def run(page, server):
    page.get_by_role("button", name="Run").click()
    expect(page.get_by_role("button", name="Run again")).to_be_visible()
    settle(page)
    return server.report(page.url.rpartition("/")[2])


def test_from_upload_to_report_and_its_curl_command_makes_the_same_job(sqlite_server, visit, tmp_path):
    page = visit(sqlite_server, "submit")
    choose(page, tmp_path, {(name := "it's $(a), b;c.tflite"): models.add()})
    for label, text in {
        "Threads": "2",
        "Iterations": "7",
        "Tags": "pr=7, who=a&b",
        "p95 budget": "1e-9",
    }.items():
        page.get_by_label(label).fill(text)
    command = page.locator("pre").inner_text()
    report = run(page, sqlite_server)
    assert (report["name"], report["tags"]) == (name, {"pr": "7", "who": "a&b"})
    assert (report["result"]["threads"], report["result"]["iterations"]) == (2, 7)
    expect(page.get_by_text("Budget missed")).to_be_visible()
    by_curl = subprocess.run(command, shell=True, cwd=tmp_path, capture_output=True, check=True).stdout
    assert json.loads(by_curl)["job"] == report["job"]
    page.get_by_role("link", name="Job", exact=True).click()
    with page.expect_download() as download:
        page.get_by_role("button", name="Samples as CSV").click()
    assert len(download.value.path().read_text().splitlines()) == 1 + 7


@pytest.mark.slow
def test_a_band_config_runs_as_it_stands(sqlite_server, visit, tmp_path):
    config = b"""{"models": [{"graph": "/data/local/tmp/a.tflite", "period_ms": 10},
        {"graph": "/data/local/tmp/a.tflite", "period_ms": 20},], // a comment
        "execution_mode": "periodic", "running_time_ms": 100, "schedulers": ["round_robin"]}"""
    page = visit(sqlite_server, "submit")
    choose(page, tmp_path, {"a.tflite": models.add(), "band.json": config})
    assert run(page, sqlite_server)["result"]["models"][0]["completed"] > 0
    expect(page.get_by_role("heading", name="Timeline")).to_be_visible()
    expect(page.get_by_role("table").get_by_text("a.tflite #1")).to_be_visible()


def test_two_models_are_compared_with_the_chosen_baseline(sqlite_server, visit, tmp_path):
    page = visit(sqlite_server, "submit")
    choose(page, tmp_path, {"new.tflite": models.standard()["endless.tflite"], "old.tflite": models.add()})
    page.get_by_label("Baseline").select_option(label="old.tflite")
    page.get_by_role("button", name="Run").click()
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_role("button", name="Run again")).to_be_visible()
    report = sqlite_server.report(page.url.rpartition("/")[2])
    names = {f"sha256:{file['sha256']}": file["name"] for file in report["files"]}
    assert [names[report["job"][side]["model"]] for side in ("baseline", "candidate")] == [
        "old.tflite",
        "new.tflite",
    ]


def test_a_refused_file_gives_the_cause_and_keeps_the_form(sqlite_server, visit):
    page = visit(sqlite_server, "submit", failing=422)
    page.get_by_label("Name").fill("kept")
    drop = "() => { const t = new DataTransfer(); t.items.add(new File(['words'], 'a.tflite')); return t; }"
    page.locator(".drop").dispatch_event("drop", {"dataTransfer": page.evaluate_handle(drop)})
    page.get_by_role("button", name="Run").click()
    expect(page.locator("main [role=alert]")).to_contain_text("a.tflite")
    expect(page.get_by_label("Name")).to_have_value("kept")


@pytest.mark.slow
def test_the_list_is_live_and_outlasts_a_restart_and_a_job_is_cancelled_and_run_again(new_server, visit):
    server = new_server()
    page = visit(server, failing="net::ERR")
    expect(page.get_by_text("No jobs yet")).to_be_visible()
    server.kill()
    expect(page.get_by_text("The server does not answer")).to_be_visible()
    first = server.start().submit(model="endless.tflite")
    expect(page.get_by_role("progressbar")).to_be_visible()
    expect(page.get_by_text("The server does not answer")).to_be_hidden()
    page.get_by_role("link", name="endless.tflite").press("Enter")
    page.get_by_role("button", name="Cancel").click()
    page.get_by_role("button", name="Run again").click()
    expect(page.get_by_role("button", name="Cancel")).to_be_visible()
    again = server.report(page.url.rpartition("/")[2])
    assert (again["job"].pop("rerun_of"), [*again["job"].pop("paths").values()]) == (
        first,
        ["endless.tflite"],
    )
    assert (server.report(first)["status"], server.report(first)["job"]) == ("cancelled", again["job"])
    assert again["id"] != first


@pytest.mark.slow
def test_filters_and_pages_are_in_the_address(sqlite_server, visit):
    for at in range(27):
        sqlite_server.http.post(f"/imports?name=paged{at}&tag=paged=yes", json={"iteration_ms": [at + 1]})
    page = visit(sqlite_server)
    page.get_by_label("Tag").fill("paged=yes")
    page.keyboard.press("Enter")
    page.wait_for_url("**/#/?tag=paged%3Dyes")
    expect(page.get_by_label("Tag")).to_be_focused()
    page.get_by_role("link", name="Older").click()
    page.reload()
    expect(page.locator("tbody td:nth-child(5)")).to_contain_text(["p50 2.000 ms", "p50 1.000 ms"])
    expect(page.locator("tbody .label")).to_have_text(["imported"] * 2)
    page.get_by_label("Status").select_option("failed")
    expect(page.get_by_text("No job matches")).to_be_visible()


def test_signing_in_keeps_the_address_and_a_revoked_token_asks_again(new_server, visit):
    server = new_server()
    report = server.run(model="add.tflite", iterations=3, name="behind a token")
    token = server.command("token", "create", "reader", "--scope", "read").stdout
    page = visit(server, f"reports/{report['id']}", failing="401|403")
    expect(page.get_by_label("Token")).to_be_focused()
    page.keyboard.type("a-guess\n")
    expect(page.get_by_text("unknown or revoked")).to_be_visible()
    page.get_by_label("Token").fill(token.strip())
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("behind a token")
    page.get_by_role("button", name="Run again").click()
    expect(page.get_by_text("this call needs the scope submit")).to_be_visible()
    page.get_by_role("link", name="Jobs").click()
    server.command("token", "revoke", "reader")
    expect(page.get_by_text("no longer valid")).to_be_visible()
    assert page.evaluate("localStorage.length") == 0


@pytest.mark.slow
def test_markup_stays_text_in_pages_and_in_plots(new_server, visit):
    sqlite_server = new_server(machine_name="<b>host")
    named = {"name": MARKUP, "tags": {"note": MARKUP}}
    sqlite_server.put("<i>m.tflite", models.add())
    page = visit(sqlite_server, "submit")
    scenario = sqlite_server.run(
        **named,
        models=[{"graph": "<i>m.tflite", "period_ms": 10}],
        execution_mode="periodic",
        running_time_ms=50,
        schedulers=["round_robin"],
    )
    sweep = sqlite_server.run(**named, iterations=2, sweep={"model": ["<i>m.tflite"]})
    node = {
        "cat": "Node",
        "ph": "X",
        "ts": 1,
        "dur": 5,
        "name": f"{MARKUP}_kernel_time",
        "args": {"op_name": "<b>op"},
    }
    trace = [node, {"cat": "Session", "ph": "X", "ts": 0, "dur": 9, "name": "model_run", "args": {}}]
    imported = sqlite_server.http.post("/imports", json=trace).raise_for_status().json()
    sqlite_server.http.put(
        "/costs/markup", json={"<b>cpu": {MARKUP: {"0": [[1, 2], [3, 4]]}}}
    ).raise_for_status()
    for view, in_page, in_plot in [
        ("", MARKUP, None),
        (f"reports/{scenario['id']}", MARKUP, "<i>m.tflite"),
        (f"reports/{sweep['id']}", MARKUP, "<i>m.tflite"),
        (f"reports/{sweep['id']}/log", "started on <b>host", None),
        ("machines", "<b>host", None),
        (f"reports/{imported['id']}/profile", MARKUP, "<b>op"),
        ("costs?pool=markup", MARKUP, "<b>cpu"),
    ]:
        page.evaluate("view => location.hash = `#/${view}`", view)
        page.reload()
        settle(page)
        expect(page.locator("main")).to_contain_text(in_page)
        assert page.locator("main :is(img, i, b, [href='/x'], svg a)").count() == 0
        if in_plot:
            expect(page.locator("benchd-plot").first).to_contain_text(in_plot)


def test_the_policy_stops_a_script_that_got_into_the_page(sqlite_server, browser):
    with browser.new_page() as page:
        page.goto(sqlite_server.url)
        with page.expect_console_message(lambda message: "Content Security Policy" in message.text):
            page.evaluate(
                "document.body.append(Object.assign(document.createElement('script'), {text: 'ran=1'}))"
            )
        assert page.evaluate("window.ran") is None


@pytest.mark.parametrize(("view", "said"), [("reports/absent", "there is no job"), ("?tag=x", "key=value")])
def test_a_wrong_address_says_what_is_wrong(sqlite_server, visit, view, said):
    expect(visit(sqlite_server, view, failing="404|422").locator("main [role=alert]")).to_contain_text(said)
