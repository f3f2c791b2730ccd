"""What a job is checked against."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from app.executor.inspector import Inspector
from app.executor.prober import Prober
from app.host import memory
from app.messages import LocalFile, Outcome
from app.settings import Settings
from app.store import Store
from benchd import Device, Job, MachineInfo, Notice
from benchd.jobs import LOCAL_POOL, Ref


@dataclass(frozen=True)
class Context:
    files: Mapping[Ref, LocalFile]
    settings: Settings
    store: Store
    inspector: Inspector
    prober: Prober
    pool: str

    @property
    def memory_limit_bytes(self) -> int:
        """The default follows the server's cgroup, which says nothing about an agent's machine."""
        if self.pool == LOCAL_POOL or "memory_limit_bytes" in self.settings.model_fields_set:
            return self.settings.memory_limit_bytes
        return max(self.settings.memory_limit_bytes, memory.total_bytes())

    async def hardware(self, pool: str) -> tuple[set[Device], frozenset[int]]:
        """The devices and CPUs that a job may meet in a pool."""
        if pool == self.prober.pool != LOCAL_POOL:
            return await self.prober.possible_devices(), frozenset((await self.prober.machine()).cpus)
        if pool == LOCAL_POOL or not (machines := await self.store.machines.all(pool)):
            return await self.prober.possible_devices(), self.prober.own_cpus
        devices = {each.device for machine in machines for each in machine.devices if each.available}
        return devices, frozenset(cpu for machine in machines for cpu in machine.cpus)

    async def phones(self, pool: str) -> list[MachineInfo]:
        """The pool's remote machines: its phones and its boards."""
        if pool == LOCAL_POOL:
            return []
        if pool == self.prober.pool:
            return [await self.prober.machine()]
        return [each for each in await self.store.machines.all(pool) if each.phone or each.board]

    def only(self, refs: Sequence[Ref]) -> Self:
        return replace(self, files={ref: self.files[ref] for ref in refs})

    @property
    def by_text(self) -> dict[str, LocalFile]:
        """The files by the text of their refs, which is how a runner finds them."""
        return {ref.text: self.files[ref] for ref in sorted(self.files, key=lambda ref: ref.kind == "model")}


class Prepared(NamedTuple):
    job: Job
    """With its defaults filled in."""
    warnings: Sequence[Notice] = ()
    outcome: Outcome | None = None
    """Of a job that needs no machine."""
