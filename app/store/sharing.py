"""Lets callers who ask the same question at the same time share one query."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, TypeVar

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")


class Shared(Generic[Key, Value]):
    """This is not a cache. A caller joins only a query that has not started yet, so the answer is never stale."""

    def __init__(self, query: Callable[[Key], Awaitable[Value]]) -> None:
        self._query = query
        self._waiting: dict[Key, asyncio.Task[Value]] = {}
        self._running: dict[Key, asyncio.Task[Value]] = {}

    async def __call__(self, key: Key) -> Value:
        if key not in self._waiting:
            self._waiting[key] = asyncio.create_task(self._in_turn(key))
        return await asyncio.shield(self._waiting[key])

    async def _in_turn(self, key: Key) -> Value:
        if key in self._running:
            await asyncio.wait([self._running[key]])
        self._running[key] = self._waiting.pop(key)
        try:
            return await self._query(key)
        finally:
            del self._running[key]
