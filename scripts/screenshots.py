"""Pictures of a running `benchd demo`: python -m scripts.screenshots [FOLDER]

It makes the README's picture; with a folder, one of every view in both themes and at phone width.
"""

import sys
from pathlib import Path
from typing import Literal
from urllib.parse import urlencode

from app.cli.demo import JOBS, SERIES
from benchd import Client
from scripts.browser import chromium, settle

README_PICTURE = Path(__file__).parents[1] / "docs" / "dashboard.png"
LOOKS: dict[str, tuple[Literal["light", "dark"], int]] = {
    "light": ("light", 1200),
    "dark": ("dark", 1200),
    "phone": ("light", 390),
}


def views(client: Client) -> dict[str, str]:
    """The address of each, after the `#/`."""
    reports = {view: f"reports/{next(client.jobs(name=job['name'])).id}" for view, job in JOBS.items()}
    return {
        "jobs": "",
        **{view: view for view in ("submit", "machines", "costs")},
        "history": f"history?{urlencode({'name': SERIES})}",
        **reports,
        **{tab: f"{reports['latency']}/{tab}" for tab in ("profile", "log", "job")},
    }


def main(folder: Path | None) -> None:
    with Client() as client, chromium() as browser, browser.new_context() as context:

        def take(view: str, look: str, path: Path) -> None:
            theme, width = LOOKS[look]
            with context.new_page() as page:
                page.emulate_media(color_scheme=theme)
                page.set_viewport_size({"width": width, "height": 960})
                page.goto(f"{client.url}/#/{addresses[view]}")
                settle(page)
                page.screenshot(path=path, full_page=bool(folder))

        addresses = views(client)
        if not folder:
            take("scenario", "light", README_PICTURE)
            return
        for view in addresses:
            for look in LOOKS:
                take(view, look, folder / f"{view}-{look}.png")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else None)
