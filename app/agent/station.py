"""The machine that an agent offers."""

import asyncio
import time
from collections.abc import Callable
from typing import Protocol

from app.agent.cache import Cache
from app.agent.link import RemoteAttempt
from app.engine.messages import Entry, Order, Progress
from app.errors import RunError
from app.executor.children import ChildDiedError, Children
from app.executor.lock import MachineLock
from app.executor.prober import Prober
from app.executor.settling import settle
from app.executor.supervisor import Supervisor
from app.executor.vitals import others_cpu_pct, read_vitals
from app.settings import Settings
from benchd import MachineInfo, Notice
from benchd.machines import Vitals

_CANARY_EVERY_S = 3600


class Station(Protocol):
    lock: MachineLock

    async def survey(self) -> MachineInfo:
        """Called once, under the lock."""

    async def vitals(self) -> Vitals: ...

    async def run(
        self, order: Order, attempt: RemoteAttempt, lock: int, abort: asyncio.Event, wants_canary: bool
    ) -> None:
        """Ends with the job finished, superseded, or released."""


class Host:
    """The machine on which the agent itself runs."""

    def __init__(self, settings: Settings, pool: str, children: Children, cache: Cache) -> None:
        self.lock = MachineLock(settings.lock_file)
        self._settings, self._children, self._cache = settings, children, cache
        self._prober = Prober(settings, children, pool, eager=True)
        self._canary_ms: float | None = None
        self._canary_at = 0.0

    async def survey(self) -> MachineInfo:
        found = await self._prober.machine()
        await self._run_canary()
        return found

    async def vitals(self) -> Vitals:
        return (await asyncio.to_thread(read_vitals)).model_copy(update={"canary_ms": self._canary_ms})

    async def run(
        self, order: Order, attempt: RemoteAttempt, lock: int, abort: asyncio.Event, wants_canary: bool
    ) -> None:
        async def prepare(tell: Callable[[Progress], None]) -> list[Notice]:
            await self._cache.fill([file for file, _ in order.files], attempt.download, tell)
            warnings = await settle(self._settings, self._reading, tell)
            if wants_canary or time.monotonic() - self._canary_at > _CANARY_EVERY_S:
                tell(Progress(0, "running the canary"))
                await self._run_canary()
                await attempt.pulse(await self.vitals())
            return warnings

        assignment = await self._prober.assign(order, self._cache.path)
        await Supervisor(self._children, attempt, assignment, lock, prepare).run(abort)

    async def _reading(self) -> tuple[float | None, float | None]:
        return (await self.vitals()).temperature_c, await others_cpu_pct()

    async def _run_canary(self) -> None:
        self._canary_at = time.monotonic()
        try:
            self._canary_ms = await self._children.call(
                Entry("app.engine.canary:measure", self._children.cpus)
            )
        except (RunError, ChildDiedError):  # The probe says what is wrong with LiteRT here.
            self._canary_ms = None
