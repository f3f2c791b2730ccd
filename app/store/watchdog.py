"""Ends the wait for a database server that has frozen, or whose network drops every packet.

A time limit on each query cannot tell that from a slow query. So when work takes long, the watchdog asks the server a
trivial question on a new connection, and gives up only if that gets no answer either.
"""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Awaitable, Callable

_SLOW_S = 1
_PROBE_S = 5
_LONGEST_S = 300
"""One connection can hang while the server answers on others, as after a failover."""


class Watchdog:
    def __init__(self, probe: Callable[[], Awaitable[None]], disconnect: Callable[[], None]) -> None:
        """`disconnect` drops every connection at once, without telling the server."""
        self._probe, self._disconnect = probe, disconnect
        self._work: dict[asyncio.Timeout, tuple[float, bool]] = {}
        """When each began, and whether it is unlimited."""
        self._is_frozen = False
        self._task: asyncio.Task[None] | None = None

    @contextlib.asynccontextmanager
    async def guard(self, *, unlimited: bool = False) -> AsyncIterator[None]:
        """Raises TimeoutError when the server does not answer. `unlimited` work has no other time limit."""
        if self._is_frozen:
            raise TimeoutError("it does not answer")
        if not self._task or self._task.done():
            self._task = asyncio.create_task(self._watch(), name="watchdog")
        try:
            async with asyncio.timeout(None) as limit:
                self._work[limit] = time.monotonic(), unlimited
                try:
                    yield
                finally:
                    del self._work[limit]
        except TimeoutError:
            raise TimeoutError("it does not answer") from None

    def close(self) -> None:
        self._is_frozen = True
        if self._task:
            self._task.cancel()
        self._give_up()

    def _give_up(self) -> None:
        self._disconnect()  # First, since cancelling a query would wait for the server too.
        for limit in self._work:
            if not limit.expired():
                limit.reschedule(0)

    async def _watch(self) -> None:
        while self._work or self._is_frozen:
            await asyncio.sleep(_SLOW_S / 2)
            waits = [(time.monotonic() - began_s, unlimited) for began_s, unlimited in self._work.values()]
            if self._is_frozen or any(wait_s > _SLOW_S for wait_s, _ in waits):
                self._is_frozen = not await self._answers()
            if self._is_frozen or any(wait_s > _LONGEST_S and not unlimited for wait_s, unlimited in waits):
                self._give_up()

    async def _answers(self) -> bool:
        """A refusal counts as an answer, because each caller then gets its own error without waiting."""
        limit = asyncio.timeout(_PROBE_S)
        with contextlib.suppress(Exception):
            async with limit:
                await self._probe()
        return not limit.expired()
