"""An agent's calls to its server."""

import asyncio
import contextlib
import logging
import uuid
from collections.abc import AsyncIterator, Callable
from typing import Any

import httpx

from app.errors import ConflictError, RunError, SetupError, UnavailableError
from app.host.messages import Progress
from app.lab import wire
from app.messages import Outcome
from benchd import MachineInfo
from benchd.client import http_client, problem_in
from benchd.machines import Vitals

logger = logging.getLogger(__name__)
_PASSING = 408, 429, 502, 503, 504, 507
_FINAL = "agent_too_old", "agent_too_new", "no_lab", "invalid_name"


class Link:
    """A call raises UnavailableError if it may work later, and SetupError if the agent cannot go on."""

    def __init__(self, url: str, token: str) -> None:
        self._http = http_client(httpx.AsyncClient, url, token, timeout_s=60)
        self._http.headers[wire.PROTOCOL_HEADER] = str(wire.PROTOCOL)
        self._session = uuid.uuid4().hex
        self._is_away = False

    async def aclose(self) -> None:
        await self._http.aclose()

    async def join(self, machine: MachineInfo) -> wire.Standing:
        return await self._server_status("PUT", "", machine)

    async def report_status(self, vitals: Vitals) -> wire.Standing:
        return await self._server_status("POST", "/pulse", vitals)

    async def leave(self) -> None:
        await self.call("DELETE", "", timeout=2)

    async def _server_status(self, method: str, route: str, body: Vitals) -> wire.Standing:
        answer = await self.call(method, route, content=body.model_dump_json(), timeout=10)
        try:
            return wire.Standing.model_validate_json(answer)
        except ValueError:
            raise SetupError("address", f"{self._http.base_url} answers, but not as benchd does") from None

    async def call(self, method: str, route: str, **options: Any) -> bytes:
        async with self.stream(method, route, **options) as response:
            return await response.aread()

    @contextlib.asynccontextmanager
    async def stream(self, method: str, route: str, **options: Any) -> AsyncIterator[httpx.Response]:
        try:
            async with self._http.stream(method, f"/agents/{self._session}{route}", **options) as response:
                if not response.is_success:
                    await response.aread()
                    raise self._refusal(response)
                if self._is_away:
                    self._is_away = False
                    logger.info("the server answers again")
                yield response
        except httpx.TransportError as error:
            raise self._away(str(error) or type(error).__name__) from None

    def _away(self, cause: str) -> UnavailableError:
        message = f"no answer from {self._http.base_url} ({cause})"
        if not self._is_away:
            self._is_away = True
            logger.warning("%s; trying again until there is", message)
        return UnavailableError("unreachable", message)

    def _refusal(self, response: httpx.Response) -> Exception:
        problem = problem_in(response)
        if problem.status in _PASSING:
            return self._away(problem.detail)
        if problem.code == "no_such_route":
            return SetupError("agent_too_new", "the server is too old to take agents; upgrade it")
        if problem.status in (401, 403) or problem.code in _FINAL or response.is_redirect:
            return SetupError(problem.code, problem.detail)
        return (ConflictError if problem.status == 409 else RunError)(problem.code, problem.detail)


class RemoteAttempt:
    """One attempt at a job, as the executor reports it to the server."""

    def __init__(self, link: Link, job_id: str, ticket: str) -> None:
        self.job_id, self._link, self._route = job_id, link, f"/attempts/{job_id}/{ticket}"
        self.fault: str | None = None

    async def claim(self) -> wire.WirePayload:
        return wire.WirePayload.model_validate_json(await self._link.call("PUT", self._route))

    async def report_status(self, vitals: Vitals) -> None:
        with contextlib.suppress(ConflictError, UnavailableError):
            await self._link.report_status(vitals)

    async def download(self, sha256: str, write: Callable[[bytes], object]) -> None:
        async with self._link.stream("GET", f"{self._route}/files/{sha256}") as response:
            async for chunk in response.aiter_bytes(2**20):
                await asyncio.to_thread(write, chunk)

    async def report(self, progress: Progress, log: bytes) -> None:
        told = {"fraction": progress.fraction, "stage": progress.stage}
        with contextlib.suppress(ConflictError, RunError):
            await self._link.call("POST", f"{self._route}/progress", params=told, content=log, timeout=5)

    async def finish(self, outcome: Outcome, log: bytes) -> None:
        try:
            packed = await asyncio.to_thread(wire.pack, outcome, log)
            await self._link.call("PUT", f"{self._route}/result", content=packed)
        except ConflictError as error:
            logger.warning("the result of job %s was refused: %s", self.job_id, error)
        except RunError as error:
            if outcome.error:
                raise
            failure = RunError("result_refused", f"the server could not take the result: {error}")
            await self.finish(Outcome(error=failure.notice()), log)

    async def release(self, fault: str | None = None) -> None:
        """If the server does not hear it, the job's workflow soon finds the attempt lost."""
        self.fault = fault
        with contextlib.suppress(ConflictError, UnavailableError):
            body = wire.Fault(message=fault).model_dump_json()
            await self._link.call("POST", f"{self._route}/release", content=body, timeout=5)

    async def superseded(self) -> None:
        with contextlib.suppress(ConflictError):
            while True:
                await self._link.call("GET", self._route)
                await asyncio.sleep(0.2)  # A server that is stopping answers at once.
