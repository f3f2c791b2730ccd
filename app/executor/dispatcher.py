"""The embedded dispatcher: runs the pool `local`'s jobs on this machine, one at a time."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from app.errors import UnavailableError
from app.executor.children import Children
from app.executor.prober import Prober
from app.executor.supervisor import Supervisor, is_set_within
from app.host.lock import MachineLock
from app.settings import Settings
from app.store import Store
from app.store.attempts import StoredAttempt
from app.store.changes import POLL_S, QUEUE
from app.store.machines import HELD

logger = logging.getLogger(__name__)
_LAST_WRITES_S = 8


class Dispatcher:
    def __init__(self, settings: Settings, store: Store, children: Children, prober: Prober) -> None:
        self._settings = settings
        self._store = store
        self._children = children
        self._prober = prober
        self._lock = MachineLock(prober.lock_file)
        self._stopping = asyncio.Event()
        self._abort = asyncio.Event()
        steps = [self._expire, self._explain, self._dispatch] if settings.run_jobs else [self._expire]
        self._tasks = [asyncio.create_task(self._repeat(step), name=step.__name__) for step in steps]

    @property
    def stopping(self) -> bool:
        return self._stopping.is_set()

    async def stop(self, drain_s: float) -> None:
        """Takes no more jobs, gives the running one `drain_s` to finish, then queues it again."""
        self._stopping.set()
        self._store.changes.announce(QUEUE)
        ended = asyncio.create_task(asyncio.wait(self._tasks))
        aborted = asyncio.create_task(self._abort.wait())
        await asyncio.wait([ended, aborted], timeout=drain_s, return_when=asyncio.FIRST_COMPLETED)
        self.abort()
        await asyncio.wait([ended], timeout=_LAST_WRITES_S)
        if not ended.done():  # The next server to start will queue the job again.
            self._store.database.give_up()
        await ended

    def abort(self) -> None:
        self._abort.set()

    async def _repeat(self, step: Callable[[], Awaitable[None]]) -> None:
        while not self.stopping:
            try:
                await step()
            except UnavailableError:
                await self._pause()
            except Exception:
                # A job that was running stays so in the database, and the next turn recovers it.
                logger.exception("the dispatcher failed and will try again")
                await self._pause()

    async def _pause(self) -> None:
        await is_set_within(self._stopping, POLL_S)

    async def _expire(self) -> None:
        await self._store.expiry.run()
        await self._pause()

    async def _explain(self) -> None:
        await self._pause()
        if holder := self._lock.holder():
            await self._store.queue.explain_wait(self._prober.pool, HELD + holder)

    async def _dispatch(self) -> None:
        queue = self._store.queue
        await self._prober.probe_if_eager()
        with self._store.changes.watch(QUEUE) as changed:
            if await queue.has_work(self._prober.pool):
                async with self._lock.hold(give_up=self._stopping) as lock:
                    if lock is None:
                        return None
                    await queue.recover(self._prober.pool, self._settings.max_attempts)
                    machine = await self._prober.describe()
                    if attempt := await queue.claim(machine, self._settings.max_attempts):
                        return await self._run(attempt, lock)
            await changed()

    async def _run(self, attempt: StoredAttempt, lock: int) -> None:
        payload = await attempt.payload(self._settings.max_iterations)
        logger.info("job %s (%s) started", attempt.job_id, payload.job.name)
        context = await self._prober.assign(payload, self._store.files.path)
        await Supervisor(self._children, attempt, context, lock, self._prober.prepare).run(self._abort)
