"""A report's raw samples."""

import asyncio
from collections.abc import AsyncIterator, Callable
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from numpy.typing import NDArray

from app.api.download import Download
from app.api.parameters import Cursor, TheService
from app.api.problems import documented
from app.errors import ConflictError
from app.formats.records import Records, records_of
from app.formats.tables import csv_rows
from app.service import Service
from app.store.paging import position
from app.store.samples import CHUNK, pruned
from benchd import Report
from benchd.fields import Choice
from benchd.reports import Page, Result
from benchd.scenario_result import RequestRecord

router = APIRouter(prefix="/reports", tags=["reports"], responses=documented(404, 409))
_AT_A_TIME = 4096
"""Samples turned into text in one go. It bounds the memory that a download takes."""


class SampleFormat(Choice):
    JSON = "json"
    CSV = "csv"


def result_of(report: Report) -> Result:
    if not report.result:
        raise ConflictError("no_result", f"there is no result: {report.reason()}")
    return report.result


def require_samples(report: Report) -> None:
    if report.pruned:
        raise pruned()


async def as_text(
    service: Service,
    job_id: str,
    series: str,
    convert: Callable[[NDArray[Any], int], str],
    start: int = 0,
    stop: int = 2**62,
) -> AsyncIterator[str]:
    read = service.store.reports.samples
    while start < stop and len(chunk := await read(job_id, series, start, min(start + CHUNK, stop))):
        for offset in range(0, len(chunk), _AT_A_TIME):
            yield await asyncio.to_thread(convert, chunk[offset : offset + _AT_A_TIME], start + offset)
        start += CHUNK


@router.get(
    "/{id}/iterations",
    response_model=Page[float] | Page[RequestRecord] | Page[dict[str, Any]],
    responses={200: {"content": {"text/csv": {}}}},
)
async def get_iterations(
    id: str,
    service: TheService,
    format: SampleFormat = SampleFormat.JSON,
    cursor: Cursor = None,
    limit: Annotated[int, Query(ge=1, le=100_000)] = 10_000,
) -> Response:
    """Each measured run in milliseconds, or each request of a scenario: as JSON pages, or as one CSV file."""
    require_samples(report := (await service.store.reports.get(id)).report)
    records = records_of(result_of(report))
    if format == SampleFormat.CSV:
        return Download(_csv(service, id, records), media_type="text/csv")
    start = position(cursor) if cursor else 0
    samples = await service.store.reports.samples(id, records.series, start, stop := start + limit)

    def page() -> str:
        next_cursor = str(stop) if stop < records.length else None
        return Page[Any](items=records.items(samples, start), next_cursor=next_cursor).model_dump_json()

    return Response(await asyncio.to_thread(page), media_type="application/json")


async def _csv(service: Service, job_id: str, records: Records) -> AsyncIterator[str]:
    yield csv_rows([records.columns])
    async for text in as_text(service, job_id, records.series, lambda *chunk: csv_rows(records.rows(*chunk))):
        yield text
