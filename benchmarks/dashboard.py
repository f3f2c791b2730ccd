"""Time to the first plot, for usual reports and for the largest: python -m benchmarks.dashboard"""

from typing import Any

from playwright.sync_api import Browser, BrowserContext

from benchd import Client
from benchmarks.harness import model, print_ratio, server
from scripts.browser import chromium, settle

ROUNDS = 9
MODEL = "add_trivial.tflite"
WATCH = """
window.longest = 0;
new PerformanceObserver((tasks) => (longest = Math.max(longest, ...tasks.getEntries().map((task) => task.duration))))
  .observe({ type: "longtask" });
window.firstPlot = new Promise((resolve) =>
  new MutationObserver(() => requestAnimationFrame(() => setTimeout(() => resolve(performance.now()))))
    .observe(document, { subtree: true, attributeFilter: ["data-drawn"] }));
"""


def scenario(running_time_ms: int) -> dict[str, Any]:
    """A real run that releases 10,000 requests a second, some of which miss their SLO."""
    return {
        "models": [
            {"graph": MODEL, "name": name, "period_ms": 2, "batch_size": 10, "slo_us": 1000} for name in "ab"
        ],
        "execution_mode": "periodic",
        "running_time_ms": running_time_ms,
        "schedulers": ["round_robin"],
        "workers": [{"device": "CPU"}] * 2,
    }


def first_plot(context: BrowserContext, address: str) -> tuple[float, float]:
    """From the start of a new tab's navigation to the frame that shows it; and the page's longest task."""
    with context.new_page() as page:
        page.add_init_script(WATCH)
        page.goto(address)
        time_ms = page.evaluate("firstPlot")
        settle(page)
        return time_ms, page.evaluate("longest")


def contrast(
    browser: Browser, client: Client, what: str, usual: dict[str, Any], largest: dict[str, Any]
) -> None:
    reports = [client.run(job) for job in (usual, largest)]
    assert all(each.passed for each in reports), [each.reason() for each in reports]
    with browser.new_context() as context:
        rounds = [[first_plot(context, client.page(each.id)) for each in reports] for _ in range(1 + ROUNDS)][
            1:
        ]
    small, large = ([times[side][0] for times in rounds] for side in range(2))
    print_ratio(what, "ms", large, small, "usual", "at most 3")
    print(
        "  longest task, usual and largest:",
        *(max(times[side][1] for times in rounds) for side in range(2)),
        "ms",
    )


def main() -> None:
    with server() as client, chromium() as browser:
        client.upload_model(model(MODEL))
        usual, largest = ({"model": MODEL, "iterations": count} for count in (200, 1_000_000))
        contrast(browser, client, "1,000,000 samples against 200", usual, largest)
        contrast(browser, client, "100,000 requests against 200", scenario(20), scenario(10_000))


if __name__ == "__main__":
    main()
