from fastapi import APIRouter

from app.api.parameters import TheService
from benchd.machines import Machines

router = APIRouter(prefix="/machines", tags=["machines"])


@router.get("")
async def list_machines(service: TheService) -> Machines:
    """Each machine, with the runtimes and devices that work there, and why the others do not."""
    if service.settings.run_jobs:
        await service.prober.machine()
    pools = service.store.pools
    return Machines(items=await pools.machines(), next_cursor=None, pools=await pools.names())
