import asyncio
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import APIRouter, Header, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel

from app.api.parameters import Cursor, TheService, Wait, WithSamples
from app.api.problems import documented
from app.errors import ConflictError
from app.formats.tables import csv_rows
from app.service import Service
from app.store.paging import position
from app.store.reports import Snapshot
from app.store.samples import CHUNK
from benchd import Report
from benchd.fields import Choice
from benchd.reports import Page, ReportFormat

router = APIRouter(prefix="/reports", tags=["reports"], responses=documented(404))
SERIES = "iteration_ms"


class SampleFormat(Choice):
    JSON = "json"
    CSV = "csv"


class Gate(BaseModel):
    id: str
    passed: bool
    reason: str


async def as_json(service: Service, report: Report, with_samples: bool) -> Response:
    if with_samples and report.result:
        samples = await service.store.reports.samples(report.id, SERIES)
        report = report.model_copy(
            update={"result": report.result.model_copy(update={SERIES: samples.tolist()})}
        )
    # Only what was stored: a field that a later release adds must not change a finished report.
    body = await asyncio.to_thread(report.model_dump_json, exclude_unset=True)
    return Response(body + "\n", media_type="application/json")


async def awaited(request: Request, service: Service, job_id: str, wait_s: float) -> Snapshot:
    """Stops waiting when the client hangs up, since abandoned polls would load the machine."""

    async def hung_up() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass

    if wait_s:
        rivals = [
            asyncio.create_task(each) for each in (service.store.reports.wait(job_id, wait_s), hung_up())
        ]
        try:
            for task in (await asyncio.wait(rivals, return_when=asyncio.FIRST_COMPLETED))[0]:
                task.result()
        finally:
            for task in rivals:
                task.cancel()
    return await service.store.reports.get(job_id)


def _matches(if_none_match: str, etag: str) -> bool:
    return any(tag.strip().removeprefix("W/") in (etag, "*") for tag in if_none_match.split(","))


@router.get("/{id}", response_model=Report, responses={304: {"description": "The ETag still holds"}})
async def get_report(
    id: str,
    request: Request,
    service: TheService,
    wait: Wait = 0,
    iterations: WithSamples = True,
    format: ReportFormat = ReportFormat.JSON,
    if_none_match: Annotated[str, Header()] = "",
) -> Response:
    """The report, in every state of its job. Poll it with `If-None-Match`, or hold it with `wait`."""
    snapshot = await awaited(request, service, id, wait)
    etag = f'"{snapshot.report.id}.{snapshot.revision}.{format}.{iterations:d}"'
    if _matches(if_none_match, etag):
        response = Response(status_code=304)
    else:
        response = await as_json(service, snapshot.report, iterations)
    response.headers.update({"ETag": etag, "Cache-Control": "no-cache"})
    return response


@router.get("/{id}/gate", responses=documented(409))
async def get_gate(id: str, request: Request, service: TheService, wait: Wait = 0) -> Gate:
    """200 only when `passed` is true, so that `curl --fail` is a whole CI step."""
    report = (await awaited(request, service, id, wait)).report
    if not report.passed:
        raise ConflictError("not_passed" if report.status.finished else "not_finished", report.reason())
    return Gate(id=report.id, passed=True, reason=report.reason())


@router.get(
    "/{id}/iterations",
    response_model=Page[float],
    responses={200: {"content": {"text/csv": {}}}, **documented(409)},
)
async def get_iterations(
    id: str,
    service: TheService,
    format: SampleFormat = SampleFormat.JSON,
    cursor: Cursor = None,
    limit: Annotated[int, Query(ge=1, le=100_000)] = 10_000,
) -> Page[float] | Response:
    """Every measured run in milliseconds, in order: as JSON pages, or as one CSV file."""
    report = (await service.store.reports.get(id)).report
    if not report.result:
        raise ConflictError("no_result", f"there are no samples: {report.reason()}")
    if format == SampleFormat.CSV:
        return StreamingResponse(_csv(service, id, report.result.iterations), media_type="text/csv")
    start = position(cursor) if cursor else 0
    samples = await service.store.reports.samples(id, SERIES, start, stop := start + limit)
    return Page[float](
        items=samples.tolist(), next_cursor=str(stop) if stop < report.result.iterations else None
    )


async def _csv(service: Service, job_id: str, count: int) -> AsyncIterator[str]:
    yield csv_rows([("iteration", SERIES)])
    for start in range(0, count, CHUNK):
        samples = await service.store.reports.samples(job_id, SERIES, start, start + CHUNK)
        yield await asyncio.to_thread(csv_rows, enumerate(samples.tolist(), start))
