"""The HTML export in a browser, as the reader of a mail opens it."""

import pytest
from playwright.sync_api import expect

from tests.support.outcomes import NASTY, gated_suite


@pytest.mark.parametrize("is_served", [False, True])
def test_the_file_asks_for_nothing_and_fits_a_phone_and_paper(sqlite_server, browser, tmp_path, is_served):
    suite = gated_suite(sqlite_server)
    address = f"{sqlite_server.url}/suites/{suite['id']}?format=html"
    if not is_served:
        (path := tmp_path / "suite.html").write_bytes(sqlite_server.http.get(address).content)
        address = path.as_uri()
    requests, messages = [], []
    with browser.new_page(viewport={"width": 360, "height": 740}, offline=not is_served) as page:
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: messages.append(message.text))
        page.goto(address)
        # The colour shows that the policy lets the file's own style through.
        expect(page.locator("h1 strong")).to_have_css("color", "rgb(192, 43, 43)")
        assert page.locator("header tbody th").first.inner_text() == NASTY
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        page.get_by_role("link", name="same file, not run").click()
        expect(page.get_by_role("heading", name="same on local")).to_be_in_viewport()

        page.emulate_media(media="print")
        page.set_viewport_size({"width": 700, "height": 1000})
        assert page.evaluate("document.documentElement.scrollWidth") <= 700
    assert (requests, messages) == ([address], [])
