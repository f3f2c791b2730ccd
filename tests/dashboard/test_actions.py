from playwright.sync_api import expect

from tests.support.history import points_of, recorded


def test_a_report_is_run_again_withdrawn_restored_and_deleted(sqlite_server, visit):
    original = recorded(sqlite_server, "with buttons")["id"]
    page = visit(sqlite_server, f"reports/{original}")
    page.get_by_role("button", name="Run again").click()
    page.get_by_role("link", name="See the original").click()
    page.wait_for_url(f"**/{original}")
    expect(page.get_by_role("link", name="See the original")).to_be_hidden()

    page.get_by_role("button", name="Withdraw").click()
    expect(page.get_by_text("Withdrawn: ")).to_be_visible()
    assert points_of(sqlite_server, "with buttons") == []
    page.get_by_role("button", name="Restore").click()
    expect(page.get_by_text("Withdrawn: ")).to_be_hidden()

    page.get_by_role("button", name="Delete").click()  # With no listener, the question is answered with no.
    assert points_of(sqlite_server, "with buttons") == [original]
    page.once("dialog", lambda question: question.accept())
    page.get_by_role("button", name="Delete").click()
    expect(page.locator("h1")).to_have_text("Jobs")
    assert sqlite_server.http.get(f"/reports/{original}").status_code == 404
    expect(page.locator("tbody tr", has_text="with buttons").locator(".label")).to_have_text("rerun")
