import contextlib
import re

import pytest

from scripts.browser import chromium, settle
from tests.quality.conftest import shop  # noqa: F401
from tests.support.programs import required


@pytest.fixture(scope="module")
def browser():
    """Not for the session: Playwright's loop would be in the way of other modules' async tests."""
    with contextlib.ExitStack() as stack:
        with required():
            launched = stack.enter_context(chromium())
        yield launched


@pytest.fixture
def visit(browser):
    """Opens a view. The test fails on a request to another host, and on any error in the console but
    Chromium's own line for a request that the test means to fail, as `failing` describes it."""
    faults = []

    def open_view(server, view="", failing=None, **options):
        def on_message(message):
            is_meant = failing and re.match(f"Failed to load resource: .*({failing})", message.text)
            if message.type == "error" and not is_meant:
                faults.append(message.text)

        def on_request(request):
            if not request.url.removeprefix("blob:").startswith(f"{server.url}/"):
                faults.append(request.url)

        page = pages.enter_context(browser.new_page(**options))
        page.on("console", on_message)
        page.on("request", on_request)
        page.on("pageerror", faults.append)
        page.goto(f"{server.url}/#/{view}")
        settle(page)
        return page

    with contextlib.ExitStack() as pages:
        yield open_view
    assert not faults
