"""Finds out what this machine's runtimes and devices can do, and records it."""

import asyncio
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import cast

from app.executor.children import ChildDiedError, Children
from app.executor.readiness import settle
from app.host.machine import describe_machine
from app.host.messages import Entry, Progress
from app.host.vitals import others_cpu_pct, read_vitals
from app.messages import JobContext, JobPayload
from app.runtimes.devices import read_devices
from app.settings import Settings
from benchd import Device, Kind, Machine, MachineInfo, Notice, Runtime
from benchd.jobs import LOCAL_POOL
from benchd.machines import DeviceStatus, RuntimeStatus, Vitals


class Prober:
    def __init__(
        self,
        settings: Settings,
        children: Children,
        pool: str,
        *,
        eager: bool,
        record: Callable[[MachineInfo], Awaitable[None]] | None = None,
    ) -> None:
        """If `eager`, it probes before the first job. Otherwise it probes only when a job needs the answer."""
        self.devices = read_devices(settings.devices)
        self.pool, self.lock_file, self.own_cpus = pool, settings.lock_file, children.cpus
        self._settings, self._children, self._record = settings, children, record
        self._eager = eager and settings.run_jobs
        self._found: MachineInfo | None = None
        self._turn = asyncio.Lock()

    def _working(self) -> set[Device]:
        return {each.device for each in self._found.devices if each.available} if self._found else set()

    async def probe_if_eager(self) -> None:
        if self._eager:
            await self.machine()

    def forget(self) -> None:
        self._found = None

    async def machine(self, *, retry: bool = False) -> MachineInfo:
        """`retry` probes again if a device of the device file was missing: it may have been busy or unplugged."""
        async with self._turn:
            if not self._found or (retry and not self._working().issuperset(self.devices)):
                self._found = await self._probe()
            return self._found

    async def possible_devices(self) -> set[Device]:
        await self.probe_if_eager()
        return {*self.devices, *(self._working() or (Device.CPU, Device.GPU))}

    async def assign(self, payload: JobPayload, path: Callable[[str], Path]) -> JobContext:
        probed = (await self.machine(retry=True)).devices if payload.job.kind == Kind.SCENARIO else []
        return payload.assigned(path, self._children.cpus, self.devices, probed)

    async def describe(self) -> Machine:
        return describe_machine(self._settings.machine_name, self.pool, self._children.cpus)

    async def vitals(self, *, is_measuring: bool = False) -> Vitals:
        """Raises MachineLostError while the machine can take no job."""
        return await asyncio.to_thread(read_vitals)

    async def prepare(self, tell: Callable[[Progress], None]) -> list[Notice]:
        """Waits until the machine is cool and idle. The pool `local` skips this, since a person is waiting."""

        async def read() -> tuple[float | None, float | None]:
            return (await self.vitals()).temperature_c, await others_cpu_pct()

        return [] if self.pool == LOCAL_POOL else await settle(self._settings, read, tell)

    async def canary_entry(self) -> Entry:
        return Entry("app.kinds.calibrate.canary:measure", self._children.cpus)

    async def _probe(self) -> MachineInfo:
        # A client of 0.1.0 could not read a machine that lists llama.cpp.
        answers = await asyncio.gather(*(self._ask(each) for each in Runtime if each != Runtime.LLAMA_CPP))
        found = MachineInfo(
            **dict(await self.describe()),
            runtimes=[runtime for runtime, _ in answers],
            devices=[device for _, devices in answers for device in devices],
            probed_at=datetime.now(UTC),
            cpus=sorted(self._children.cpus),
        )
        if self._record:
            await self._record(found)
        return found

    async def _ask(self, runtime: Runtime) -> tuple[RuntimeStatus, list[DeviceStatus]]:
        try:
            answer = await self._children.call(Entry("app.targets.probing:probe", runtime, self.devices))
        except ChildDiedError as died:
            problem = died.exit.error("process", f"importing {runtime}").message
            return RuntimeStatus(name=runtime, version=None, problem=problem), []
        return cast(tuple[RuntimeStatus, list[DeviceStatus]], answer)
