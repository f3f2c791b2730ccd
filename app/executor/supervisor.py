"""Supervises one attempt: starts its runner, passes on progress, and enforces its time limit."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol, TypeVar

from app.errors import ConflictError, MachineLostError, RunError, ServiceError, UnavailableError
from app.executor.children import ChildDiedError, Children
from app.executor.joblog import JobLog
from app.host.messages import Entry, KeepTo, Progress
from app.messages import JobContext, Outcome
from benchd import Notice

REPORT_INTERVAL_S = 0.5
RETRY_S = 1
Answer = TypeVar("Answer")


async def persist(call: Callable[[], Awaitable[Answer]], give_up: asyncio.Event | None = None) -> Answer:
    """Calls again for as long as the server or the database is away."""
    while True:
        try:
            return await call()
        except UnavailableError:
            if give_up and give_up.is_set():
                raise
        await asyncio.sleep(RETRY_S)


async def is_set_within(event: asyncio.Event, limit_s: float) -> bool:
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(event.wait(), limit_s)
    return event.is_set()


class Attempt(Protocol):
    """Receives an attempt's progress and its outcome. A write that comes too late may raise ConflictError."""

    async def report(self, progress: Progress, log: bytes) -> None: ...

    async def finish(self, outcome: Outcome, log: bytes) -> None: ...

    async def release(self, fault: str | None = None) -> None:
        """Gives the job back for another attempt. After a `fault` of the machine, this one counts as interrupted."""

    async def superseded(self) -> None:
        """Returns once the job is no longer this attempt's, as after a cancellation."""


Preparation = Callable[[Callable[[Progress], None]], Awaitable[list[Notice]]]
"""Readies the machine, outside the job's time limit. It tells its stages, and returns warnings for the report."""


@dataclass
class Supervisor:
    children: Children
    attempt: Attempt
    context: JobContext
    lock: int
    prepare: Preparation

    def __post_init__(self) -> None:
        self._log = JobLog()
        self._progress = Progress(0, "starting")
        self._over = asyncio.Event()

    async def run(self, abort: asyncio.Event) -> None:
        """Ends with the job finished, superseded, or, on `abort`, released."""
        async with asyncio.TaskGroup() as tasks:
            measuring = tasks.create_task(self._measure(), name="measure")
            reporting = tasks.create_task(self._report(), name="report")
            watching = tasks.create_task(persist(self.attempt.superseded), name="watch")
            rivals = [watching, tasks.create_task(abort.wait())]
            await asyncio.wait([measuring, *rivals], return_when=asyncio.FIRST_COMPLETED)
            self._over.set()  # A write in flight is left to end.
            for task in (measuring, *rivals):
                task.cancel()
            unsent = await reporting
        with contextlib.suppress(ConflictError):
            if measuring.cancelled():
                await self.attempt.release()
            elif isinstance(outcome := measuring.result(), MachineLostError):
                await self.attempt.release(outcome.message)
            else:
                # The attempt's token makes it safe to repeat a write that may have gone through.
                await persist(partial(self.attempt.finish, outcome, unsent + self._log.take_rest()), abort)

    async def _measure(self) -> Outcome | MachineLostError:
        limit_s = self.context.job.timeout_s
        entry = Entry("app.kinds.runner:run", self.context, preload=self.context.preload)
        failure: ServiceError
        try:
            warnings = await self.prepare(self._hear)
            async with asyncio.timeout(limit_s):
                outcome: Outcome = await self.children.call(entry, self._hear, self._log.write, [self.lock])
            return replace(outcome, warnings=[*warnings, *outcome.warnings])
        except MachineLostError as lost:
            return lost
        except ServiceError as error:
            failure = error
        except ChildDiedError as died:
            failure = died.exit.error("runner", self._progress.stage)
        except TimeoutError:
            failure = RunError(
                "timeout",
                f"the job reached its time limit of {limit_s:g} s while {self._progress.stage}:"
                f" {self._progress.advice or 'raise `timeout_s`'}",
            )
        finally:
            self.children.keep_to(self.children.cpus)
        return Outcome(error=failure.notice())

    def _hear(self, message: Progress | KeepTo) -> None:
        if isinstance(message, KeepTo):
            self.children.keep_to(message.cpus)
        else:
            self._progress = message

    async def _report(self) -> bytes:
        """Returns the output that it could not send, so that an outage costs the job only progress reports."""
        reported, log = self._progress, b""
        while not await is_set_within(self._over, REPORT_INTERVAL_S):
            log += self._log.take()
            if log or self._progress != reported:
                with contextlib.suppress(UnavailableError, ConflictError):
                    await self.attempt.report(progress := self._progress, log)
                    reported, log = progress, b""
        return log
