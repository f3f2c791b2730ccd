"""The routes that `benchd agent` calls. They change with its protocol, so other programs must not use them."""

import asyncio
import contextlib
from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Depends, Header, Path, Query, Request, Response
from fastapi.responses import FileResponse

from app.analysis.conformity import CANARY_DIFFERS
from app.api.access import Authorised
from app.api.bodies import Limit, received_file, received_model
from app.api.files import download
from app.api.parameters import TheService
from app.api.problems import documented
from app.errors import ConflictError, ForbiddenError
from app.executor.joblog import HEAD_BYTES
from app.host.messages import Progress
from app.integrity import kept_if_whole
from app.lab import wire
from app.service import Service
from app.store.attempts import StoredAttempt, superseded
from benchd import MachineInfo
from benchd.access import Scope
from benchd.jobs import HASH_PREFIX, Ref
from benchd.machines import Vitals

_WATCH_S = 20
Session = Annotated[
    str, Path(pattern=wire.SESSION_PATTERN, description="Random, for one process of an agent.")
]


async def _check_protocol(service: TheService, benchd_protocol: Annotated[int, Header()] = 0) -> None:
    if benchd_protocol < wire.OLDEST_PROTOCOL:
        raise ConflictError("agent_too_old", "the agent is too old for this server; upgrade the agent")
    if benchd_protocol > wire.PROTOCOL:
        raise ConflictError("agent_too_new", "the agent is too new for this server; upgrade the server")
    if not service.reconciler:
        raise ConflictError("no_lab", "this server runs no lab; start it with BENCHD_TEMPORAL_ADDRESS")


router = APIRouter(
    prefix="/agents/{session}",
    tags=["agents"],
    dependencies=[Depends(_check_protocol)],
    responses=documented(409),
)


async def _pool_and_name(session: Session, caller: Authorised, service: TheService) -> tuple[str, str]:
    pool, name = await service.store.machines.pool_and_name(session)
    if caller.scope == Scope.AGENT and caller.pool != pool:
        raise ForbiddenError("wrong_pool", "Authorization: this token serves another pool")
    return pool, name


Joined = Annotated[tuple[str, str], Depends(_pool_and_name)]
"""The pool and name of the caller's machine. It refuses an agent that has not joined."""


async def _attempt(session: Session, id: str, ticket: str, service: TheService, _: Joined) -> StoredAttempt:
    return service.store.tickets.attempt(session, id, ticket)


Attempt = Annotated[StoredAttempt, Depends(_attempt)]


async def _exchange_status(service: Service, session: str, vitals: Vitals) -> wire.Standing:
    settings = service.settings
    return wire.Standing(
        temporal_address=settings.temporal_public_address or str(settings.temporal_address),
        temporal_namespace=settings.temporal_namespace,
        heartbeat_s=settings.heartbeat_s,
        draining=await service.store.machines.record_status(session, vitals),
    )


@router.put("")
async def join_pool(
    session: Session, request: Request, caller: Authorised, service: TheService
) -> wire.Standing:
    machine = await received_model(request, service, MachineInfo)
    wire.check_names(machine.pool, machine.name)
    if caller.scope == Scope.AGENT:
        await service.store.tokens.bind(caller.name, machine.pool)
    await service.store.machines.join(machine, session, service.settings.max_attempts)
    return await _exchange_status(service, session, Vitals.model_validate(machine.model_dump()))


@router.post("/pulse")
async def send_pulse(session: Session, request: Request, service: TheService, _: Joined) -> wire.Standing:
    return await _exchange_status(service, session, await received_model(request, service, Vitals))


@router.delete("", status_code=204)
async def leave_pool(session: Session, service: TheService, _: Joined) -> None:
    await service.store.machines.leave(session)


@router.put("/attempts/{id}/{ticket}", response_model=None)
async def claim_job(
    session: Session, id: str, ticket: str, service: TheService, joined: Joined, attempt: Attempt
) -> Response:
    await service.store.tickets.claim(session, id, ticket)
    machine = await service.store.machines.one(*joined)
    differs = any(each.code == CANARY_DIFFERS for each in machine.warnings)
    payload = wire.WirePayload.of(
        await attempt.payload(service.settings.max_iterations), wants_canary=differs
    )
    return Response(await asyncio.to_thread(payload.model_dump_json), media_type="application/json")


@router.get("/attempts/{id}/{ticket}", status_code=204)
async def watch_attempt(attempt: Attempt) -> None:
    """Answers 409 as soon as the job is no longer this attempt's, and otherwise 204 after a while."""
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(attempt.superseded(), _WATCH_S)
    if not await attempt.is_held():
        raise superseded()


@router.get("/attempts/{id}/{ticket}/files/{sha256}", response_class=FileResponse, responses=documented(404))
async def fetch_file(sha256: str, service: TheService, attempt: Attempt) -> FileResponse:
    if sha256 not in await attempt.hashes():
        raise superseded()
    return download(await service.uploads.find(Ref("file", "sha256", HASH_PREFIX + sha256)))


@router.post("/attempts/{id}/{ticket}/progress", status_code=204)
async def report_progress(
    fraction: Annotated[float, Query(ge=0, le=1)], stage: str, request: Request, attempt: Attempt
) -> None:
    """The body is what the job has printed since the last report."""
    log = await Limit("the log", HEAD_BYTES, "send less").read(request)
    await attempt.report(Progress(fraction, stage), log)


@router.put("/attempts/{id}/{ticket}/result", status_code=204, responses=documented(413))
async def deliver_result(request: Request, service: TheService, joined: Joined, attempt: Attempt) -> None:
    limit = Limit("the result", wire.MAX_RESULT_BYTES, "record fewer runs")
    async with received_file(request, service, limit) as upload:
        outcome, log = await asyncio.to_thread(wire.unpack, upload.path)
    if outcome.error and outcome.error.code == "file_damaged":  # The fault may be this server's copy.
        for sha256 in await attempt.hashes():
            await asyncio.to_thread(kept_if_whole, service.store.files.path(sha256), sha256)
    machine = await service.store.machines.one(*joined)
    await attempt.finish(replace(outcome, warnings=[*machine.warnings, *outcome.warnings]), log)


@router.post("/attempts/{id}/{ticket}/release", status_code=204)
async def release_job(request: Request, service: TheService, attempt: Attempt) -> None:
    await attempt.release((await received_model(request, service, wire.Fault)).message)
