"""Wakes tasks that wait for a row to change."""

import asyncio
import contextlib
from collections.abc import Iterator

QUEUE = "queue"
POLL_S = 1.0
"""Another process's writes ring no bell here, so waiters also look again this often."""


class Watch:
    """Begin to watch before reading, so that a change between the read and the wait is not missed."""

    def __init__(self) -> None:
        self.event = asyncio.Event()

    async def wait(self, limit_s: float = POLL_S) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(min(limit_s, POLL_S)):
                await self.event.wait()
        self.event.clear()


class Changes:
    def __init__(self) -> None:
        self._watches: dict[str, set[Watch]] = {}
        self.closed = False
        """The server is stopping: waiters should answer with what they have."""

    @contextlib.contextmanager
    def watch(self, topic: str) -> Iterator[Watch]:
        """The topic is a job's id, or QUEUE."""
        watch = Watch()
        self._watches.setdefault(topic, set()).add(watch)
        try:
            yield watch
        finally:
            self._watches[topic].remove(watch)
            if not self._watches[topic]:
                del self._watches[topic]

    def announce(self, *topics: str) -> None:
        for topic in topics:
            for watch in self._watches.get(topic, ()):
                watch.event.set()

    def close(self) -> None:
        self.closed = True
        self.announce(*self._watches)
