"""Answers a repeated poll of a report from memory, ahead of the router. It still checks access and changes."""

import contextlib
from dataclasses import dataclass

from cachetools import LRUCache
from fastapi import Request, Response
from fastapi.security.utils import get_authorization_scheme_param
from starlette.types import ASGIApp, Receive, Scope, Send

from app.api.access import Gatekeeper
from app.errors import ServiceError
from app.store.reports import Reports
from benchd import access

_MAX_BYTES, _OVERHEAD_BYTES = 32 * 2**20, 2048


@dataclass(frozen=True)
class _Answer:
    job_id: str
    version: str
    route: object
    response: Response


def matches(if_none_match: str, etag: str) -> bool:
    return any(tag.strip().removeprefix("W/") in (etag, "*") for tag in if_none_match.split(","))


class Answers:
    def __init__(self) -> None:
        self._kept = LRUCache[tuple[str, bytes], _Answer](
            _MAX_BYTES, lambda answer: len(answer.response.body) + _OVERHEAD_BYTES
        )

    def keep(self, request: Request, job_id: str, version: str, response: Response) -> None:
        scope = request.scope
        if len(response.body) < _MAX_BYTES // 16 and len(scope["query_string"]) < _OVERHEAD_BYTES // 8:
            self._kept[scope["path"], scope["query_string"]] = _Answer(
                job_id, version, scope["route"], _copy(response)
            )

    def find(self, scope: Scope) -> _Answer | None:
        return self._kept.get((scope["path"], scope["query_string"])) if scope["method"] == "GET" else None


def _copy(response: Response) -> Response:
    """Other middleware adds to the headers that it is sent."""
    return Response(response.body, headers=response.headers)


class RepeatedPolls:
    def __init__(self, app: ASGIApp, answers: Answers, gatekeeper: Gatekeeper, reports: Reports) -> None:
        self._app, self._answers, self._gatekeeper, self._reports = app, answers, gatekeeper, reports

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = self._answers.find(scope)
        if not (answer and await self._may_repeat(answer, request := Request(scope))):
            return await self._app(scope, receive, send)
        scope["route"], etag = answer.route, answer.response.headers["etag"]
        is_known = matches(request.headers.get("if-none-match", ""), etag)
        response = Response(status_code=304, headers={"ETag": etag}) if is_known else _copy(answer.response)
        await response(scope, receive, send)

    async def _may_repeat(self, answer: _Answer, request: Request) -> bool:
        """If the caller is refused, the request goes on to the route, which gives the error."""
        scheme, secret = get_authorization_scheme_param(request.headers.get("authorization"))
        with contextlib.suppress(ServiceError):
            caller = await self._gatekeeper.identify(request, secret if scheme.lower() == "bearer" else None)
            if caller.scope.allows(access.Scope.READ):
                return await self._reports.version(answer.job_id) == answer.version
        return False
