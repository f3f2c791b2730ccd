from fastapi import APIRouter, Request
from pydantic import BaseModel

import benchd
from app.api.parameters import TheService
from app.api.problems import documented
from app.errors import UnavailableError

router = APIRouter(tags=["service"])


class Health(BaseModel):
    status: str = "ok"
    version: str = benchd.__version__


class Readiness(Health):
    needs_token: bool


@router.get("/healthz")
async def check_alive() -> Health:
    """The process answers."""
    return Health()


@router.get("/readyz", responses=documented(503))
async def check_ready(request: Request, service: TheService) -> Readiness:
    """The database answers too, and the server is not stopping."""
    if service.dispatcher.stopping:
        raise UnavailableError("stopping", "the server is stopping; try again once it has restarted")
    await service.store.pools.names()
    return Readiness(needs_token=await request.app.state.gatekeeper.is_closed())
