"""Wakes tasks that wait for a job or the queue to change."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

import sqlalchemy as sa

from app.store.tables import jobs

QUEUE = "queue"
POLL_S = 1.0
"""How often the database is asked for what other processes have written."""
_IDS_AT_A_TIME = 5000
_REVISIONS = sa.select(jobs.c.id, jobs.c.revision).where(jobs.c.id.in_(sa.bindparam("ids", expanding=True)))


class Changes:
    """One task polls for all watchers, so a watcher costs nothing while its job does not change."""

    def __init__(self, rows: Callable[..., Awaitable[list[sa.Row[Any]]]]) -> None:
        self._rows = rows
        self._watches: dict[str, set[asyncio.Queue[None]]] = {}
        """Each holds at most one notice. Unlike an event, a queue is empty again once its watcher has woken."""
        self.closed = False
        """The server is stopping: waiters should answer with what they have."""
        self._polling: asyncio.Task[None] | None = None

    @contextlib.contextmanager
    def watch(self, topic: str) -> Iterator[Callable[[], Awaitable[None]]]:
        """Yields a call that waits for a change of a job, by its id, or of the QUEUE, which also wakes at each poll.

        Begin to watch before reading, so that a change between the read and the wait is not missed.
        """
        self._polling = self._polling or asyncio.create_task(self._poll(), name="changes")
        self._watches.setdefault(topic, set()).add(watch := asyncio.Queue[None]())
        try:
            yield watch.get
        finally:
            self._watches[topic].remove(watch)
            if not self._watches[topic]:
                del self._watches[topic]

    def announce(self, *topics: str) -> None:
        for topic in topics:
            for watch in self._watches.get(topic, ()):
                if watch.empty():
                    watch.put_nowait(None)

    def close(self) -> None:
        self.closed = True
        if self._polling:
            self._polling.cancel()
        self.announce(*self._watches)

    async def _poll(self) -> None:
        known: dict[str, int] = {}
        while True:
            await asyncio.sleep(POLL_S)
            self.announce(QUEUE)
            ids, current = [topic for topic in self._watches if topic != QUEUE], dict[str, int]()
            # After a failure the watchers that were not checked wake, get the same error and report it.
            with contextlib.suppress(Exception):
                for start in range(0, len(ids), _IDS_AT_A_TIME):
                    rows = await self._rows(_REVISIONS, ids=ids[start : start + _IDS_AT_A_TIME])
                    current |= {row.id: row.revision for row in rows}
            self.announce(*(each for each in ids if each not in current or current[each] != known.get(each)))
            known = current
