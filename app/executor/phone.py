"""Probes an attached phone, which then runs the jobs in place of this machine."""

import asyncio
import math
import shutil
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import cast
from urllib.parse import quote

from app.executor.children import Children
from app.executor.prober import Prober
from app.executor.readiness import settle
from app.host.messages import Entry, Progress
from app.messages import JobContext, JobPayload, PhoneSetup
from app.runtimes.devices import read_android
from app.settings import Settings
from app.targets.remote import facts
from app.targets.remote.adb import Adb
from benchd import Machine, MachineInfo, Notice
from benchd.machines import Vitals

_COOL_BELOW_C = 45
_FRESH_S = 30


def lock_of(settings: Settings, serial: str) -> Path:
    return settings.lock_file.with_name(f"{settings.lock_file.name}.{quote(serial, safe='')}")


class PhoneProber(Prober):
    def __init__(
        self, settings: Settings, children: Children, pool: str, serial: str, *, eager: bool
    ) -> None:
        """If `eager`, the probe runs a small model on each of the phone's devices."""
        super().__init__(settings, children, pool, eager=eager)
        self.lock_file = lock_of(settings, serial)
        self._adb, self._setup = Adb(serial), read_android(settings.devices)
        self._scratch = settings.data_dir / "phones" / quote(f"adb-{serial}", safe="")
        self._vitals, self._read_at = Vitals(), -math.inf
        if "cool_below_c" not in settings.model_fields_set:
            self._settings = settings.model_copy(update={"cool_below_c": _COOL_BELOW_C})

    def _phone_setup(self, machine: Machine) -> PhoneSetup:
        """Only under the phone's lock, as it clears what a cancelled job has left."""
        shutil.rmtree(self._scratch, ignore_errors=True)
        self._scratch.mkdir(parents=True)
        return PhoneSetup(machine, self._setup, self._scratch)

    async def _probe(self) -> MachineInfo:
        machine = await asyncio.to_thread(facts.describe, self._adb, self._settings.machine_name, self.pool)
        entry = Entry("app.targets.remote.survey:survey", self._phone_setup(machine), self._eager)
        return cast(MachineInfo, await self._children.call(entry))

    async def describe(self) -> Machine:
        return (await self.machine()).as_reported()

    async def assign(self, payload: JobPayload, path: Callable[[str], Path]) -> JobContext:
        context = payload.assigned(path, self._children.cpus, {}, [])
        return replace(context, phone=self._phone_setup(await self.describe()))

    async def vitals(self, *, is_measuring: bool = False) -> Vitals:
        await asyncio.to_thread(self._adb.require)
        if not is_measuring and time.monotonic() - self._read_at > _FRESH_S:
            await self._reading()
        return self._vitals

    async def _reading(self) -> tuple[float | None, float | None]:
        self._vitals = (await asyncio.to_thread(facts.condition, self._adb)).vitals
        self._read_at = time.monotonic()
        return self._vitals.temperature_c, None

    async def prepare(self, tell: Callable[[Progress], None]) -> list[Notice]:
        return await settle(self._settings, self._reading, tell, pause_s=2)

    async def canary_entry(self) -> Entry:
        return Entry("app.targets.remote.survey:canary", self._phone_setup(await self.describe()))
