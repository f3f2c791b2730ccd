"""What a browser keeps after sign-out, and the dashboard behind a proxy."""

import contextlib
import shutil

import pytest
from playwright.sync_api import expect

from scripts.browser import settle
from tests.support import models
from tests.support.lab import ADMIN, bearer
from tests.support.nginx import Nginx
from tests.support.server import Server, until

pytestmark = pytest.mark.slow
NAME = "a secret model"
FROM_CACHE = "path => fetch(path, {cache: 'force-cache'}).then(answer => answer.status)"
IS_CACHED = (
    "path => fetch(path, {cache: 'only-if-cached', mode: 'same-origin'}).then(() => true, () => false)"
)


@pytest.fixture(scope="module")
def closed(tmp_path_factory):
    with contextlib.closing(Server(tmp_path_factory.mktemp("closed"), admin_token=ADMIN)) as server:
        server.http.headers.update(bearer(ADMIN))
        server.start()
        for name in ("add.tflite", "endless.tflite"):
            server.put(name, models.standard()[name])
        server.job_id = server.run(model="add.tflite", iterations=5, name=NAME)["id"]
        yield server


@pytest.fixture(scope="module")
def browser(browser):
    """Playwright turns the back/forward cache off, which users have on."""
    options = {
        "executable_path": shutil.which("chromium"),
        "ignore_default_args": ["--disable-back-forward-cache"],
    }
    with browser.browser_type.launch(**options) as launched:
        yield launched


@pytest.fixture
def context(browser):
    with browser.new_context(ignore_https_errors=True) as context:
        yield context


def signed_in(context, url, view):
    page = context.new_page()
    page.goto(f"{url}/#/{view}")
    page.get_by_label("Token").fill(ADMIN)
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()
    settle(page)
    return page


def sign_out(page):
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Token")).to_be_visible()


def test_other_tabs_and_pages_in_the_history_lose_the_report(closed, context):
    first = signed_in(context, closed.url, f"reports/{closed.job_id}")
    second, left = context.new_page(), context.new_page()
    for page in (second, left):
        page.goto(first.url)
        expect(page.locator("h1")).to_have_text(NAME)
        settle(page)
    left.evaluate(
        "addEventListener('pageshow', (event) => sessionStorage.restored ||= event.persisted || '')"
    )
    left.goto(f"{closed.url}/healthz")
    # As on plain HTTP, where a browser ignores Clear-Site-Data and so keeps its back/forward cache.
    first.evaluate("() => { navigator.sendBeacon = () => true; }")
    sign_out(first)
    left.evaluate("history.back()")
    for page in (second, left):
        expect(page.get_by_label("Token")).to_be_visible()
        assert NAME not in page.content()
    assert left.evaluate("sessionStorage.restored") == "true", "the back/forward cache was not in use"


def test_the_browser_stores_no_answer_and_sign_out_clears_what_it_had(closed, context):
    report = f"reports/{closed.job_id}"
    page = signed_in(context, closed.url, report)
    paths = [report, report, f"{report}/iterations", f"{report}/spread", f"jobs/{closed.job_id}/log"]
    paths += [f"{report}?format=csv", "jobs", "machines", "models/add.tflite/content"]
    for path in paths:
        read = (
            "([path, headers]) => fetch(path, {headers}).then(async (got) => (await got.blob(), got.status))"
        )
        assert page.evaluate(read, [path, bearer(ADMIN)]) == 200
    assert {path: page.evaluate(FROM_CACHE, path) for path in paths} == dict.fromkeys(paths, 401)
    older = "dashboard/icon.svg?stands-for-a-report-of-an-older-release"
    page.evaluate("path => fetch(path).then(answer => answer.text())", older)
    assert page.evaluate(IS_CACHED, older)
    sign_out(page)
    until(lambda: not page.evaluate(IS_CACHED, older))


def test_under_a_sub_path_it_polls_by_etag_and_draws_a_report(closed, context, tmp_path):
    with contextlib.closing(Nginx(tmp_path / "nginx", closed)) as nginx:
        requested = []
        context.on("request", lambda request: requested.append(request.url))
        with closed.busy() as job_id:
            page = signed_in(context, nginx.url, f"reports/{job_id}")
            page.wait_for_event("response", lambda got: got.status == 304 and f"reports/{job_id}" in got.url)
        page.get_by_role("button", name="Run again").wait_for()
        page.goto(f"{nginx.url}/#/reports/{closed.job_id}")
        expect(page.locator("benchd-plot[data-drawn]").first).to_be_visible()
        assert not [url for url in requested if not url.removeprefix("blob:").startswith(f"{nginx.url}/")]
