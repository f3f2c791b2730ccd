import asyncio

from fastapi import APIRouter

from app.api.parameters import TheService
from app.api.problems import documented
from app.host.vitals import read_vitals
from app.service import Service
from benchd import MachineInfo
from benchd.jobs import LOCAL_POOL
from benchd.machines import Machines

router = APIRouter(prefix="/machines", tags=["machines"])


async def current_machines(service: Service) -> list[MachineInfo]:
    """The server's own machine sends no status report, so its vitals are read here."""
    own = dict(await asyncio.to_thread(read_vitals)) if service.settings.run_jobs else {}
    found = await service.store.machines.all()
    return [each.model_copy(update=own) if each.pool == LOCAL_POOL else each for each in found]


@router.get("")
async def list_machines(service: TheService) -> Machines:
    """Each machine and its state, with the runtimes and devices that work there, and why the others do not."""
    if service.settings.run_jobs:
        await service.prober.machine()
    items = await current_machines(service)
    return Machines(items=items, next_cursor=None, pools=await service.store.pools.names())


@router.post("/{pool}/{name}/drain", responses=documented(404))
async def drain_machine(pool: str, name: str, service: TheService) -> MachineInfo:
    """It finishes its job, and takes no other."""
    return await service.store.machines.set_draining(pool, name, True)


@router.post("/{pool}/{name}/resume", responses=documented(404))
async def resume_machine(pool: str, name: str, service: TheService) -> MachineInfo:
    return await service.store.machines.set_draining(pool, name, False)


@router.delete("/{pool}/{name}", responses=documented(404, 409))
async def remove_machine(pool: str, name: str, service: TheService) -> MachineInfo:
    """Forgets a lost machine. Its reports stay."""
    return await service.store.machines.remove(pool, name)
