"""A list of jobs as one CSV file."""

import asyncio
from collections.abc import AsyncIterator

from app.api.download import Download
from app.formats.summary_csv import summary_csv
from app.store.filters import JobFilter
from app.store.reports import Reports
from benchd.fields import Choice

_AT_A_TIME = 500


class ListFormat(Choice):
    JSON = "json"
    CSV = "csv"


async def as_csv(reports: Reports, wanted: JobFilter, cursor: str | None, limit: int | None) -> Download:
    """It has no pages, since a CSV file has no place for a cursor."""
    # The first page is read before the answer starts, while an error can still be its status.
    first = await reports.page(wanted, cursor, limit or _AT_A_TIME)

    async def parts() -> AsyncIterator[str]:
        page, count = first, len(first.items)
        yield await asyncio.to_thread(summary_csv, page.items)
        while page.next_cursor and count != limit:
            page = await reports.page(wanted, page.next_cursor, limit - count if limit else _AT_A_TIME)
            count += len(page.items)
            yield await asyncio.to_thread(summary_csv, page.items, with_header=False)

    return Download(parts(), media_type="text/csv")
