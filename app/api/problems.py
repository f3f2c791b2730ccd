"""Every error as an RFC 9457 problem document."""

import errno
import json
import logging
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from app import errors
from app.host import descriptors
from benchd import InvalidJobError
from benchd.parsing import explain

MEDIA_TYPE = "application/problem+json"
STATUSES: dict[type[errors.ServiceError], int] = {
    errors.UnauthenticatedError: 401,
    errors.ForbiddenError: 403,
    errors.NotFoundError: 404,
    errors.ConflictError: 409,
    errors.TooLargeError: 413,
    errors.InvalidError: 422,
    errors.UnavailableError: 503,
}
logger = logging.getLogger(__name__)


class Problem(BaseModel):
    """`detail` names the field, the cause and the fix. `code` is stable, for programs."""

    type: str = "about:blank"
    title: str
    status: int
    code: str
    detail: str


def documented(*statuses: int) -> dict[int | str, dict[str, Any]]:
    content = {MEDIA_TYPE: {"schema": Problem.model_json_schema()}}
    return {status: {"description": HTTPStatus(status).phrase, "content": content} for status in statuses}


def problem(status: int, code: str, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    document = Problem.model_construct(
        title=HTTPStatus(status).phrase, status=status, code=code, detail=detail
    )
    advice = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "5"}}.get(status, {})
    # The standard library escapes the lone surrogates that a caller's text may hold.
    return Response(json.dumps(dict(document)) + "\n", status, {**advice, **(headers or {})}, MEDIA_TYPE)


async def _answer(request: Request, error: Exception) -> Response:
    match error:
        case errors.BusyError():
            return problem(429, error.code, error.message, {"Retry-After": str(error.retry_after_s)})
        case errors.ServiceError():
            status = 507 if error.code == "disk_full" else STATUSES.get(type(error), 500)
            return problem(status, error.code, error.message)
        case InvalidJobError():
            return problem(422, "invalid_job", str(error))
        case RequestValidationError():
            findings = [{**finding, "loc": finding["loc"][1:]} for finding in error.errors()]
            return problem(422, "invalid_parameter", explain(findings))
        case HTTPException():
            docs = f"{request.base_url.path}docs"
            detail = f"{request.method} {request.url.path[:200]}: {error.detail}; {docs} lists the routes"
            return problem(error.status_code, "no_such_route", detail, error.headers)
        case ClientDisconnect():
            return problem(400, "disconnected", "the body was cut off; send it again")
        case OSError(errno=errno.ENOSPC | errno.EDQUOT):
            return problem(507, "disk_full", "the server's disk is full; free some space, and send it again")
        case OSError(errno=errno.EMFILE | errno.ENFILE):
            return await _answer(request, descriptors.shortage())
    logger.error("%s %s failed", request.method, request.url.path, exc_info=error)
    return problem(500, "internal_error", "benchd failed; the server's log has the details")


def install(app: FastAPI) -> None:
    expected = errors.ServiceError, InvalidJobError, RequestValidationError, HTTPException, ClientDisconnect
    for kind in (*expected, OSError, Exception):
        app.add_exception_handler(kind, _answer)
