"""Lets a worker that finishes take its next request without waking the runner.

Where the workers fill every CPU, each trip through the runner takes its time from them. So requests whose
order is foregone are offered as tickets in one pipe that all the workers read. A worker reads a ticket
straight into its journal in shared memory: once the runner has emptied the pipe, every ticket that it did
not get back is in some journal, even if that worker has died since.
"""

import contextlib
import mmap
import os
import struct
from collections.abc import Iterator, Sequence

from app.kinds.scenario.tensors import new_memory

CAPACITY = 256
"""Of one offer, which is then a single atomic write."""
_JOURNAL = CAPACITY + 1
"""A worker writes into the entry after its last ticket too."""
_ITEM = struct.Struct("=ii")
"""The request's position in the offer, from 1; its model. A journal's entry is empty while the first is 0."""
_ENTRY = struct.Struct("=iiqqq")
"""A ticket, then the reply for the task that the worker finished before it took the ticket."""


def _offset(worker: int, entry: int) -> int:
    return (worker * _JOURNAL + entry % _JOURNAL) * _ENTRY.size


class PrefetchQueue:
    """The runner's end."""

    def __init__(self, workers: Sequence[int]) -> None:
        self._pipe, self._write_end = os.pipe()
        os.set_blocking(self._pipe, False)
        memory = new_memory(_offset(max(workers) + 1, 0))
        self._journals = mmap.mmap(memory, 0)
        self._read = dict.fromkeys(workers, 0)
        self.descriptors = self._pipe, memory

    def offer(self, models: Sequence[int]) -> None:
        os.write(self._write_end, b"".join(_ITEM.pack(*item) for item in enumerate(models, 1)))

    def withdraw(self) -> Iterator[tuple[int, list[int], int]]:
        """Ends the offer. Gives each ticket that was taken as (worker, its reply before, position in the offer)."""
        with contextlib.suppress(BlockingIOError):
            os.read(self._pipe, CAPACITY * _ITEM.size)
        for worker in self._read:
            while True:
                number, model, *reply = _ENTRY.unpack_from(
                    self._journals, at := _offset(worker, self._read[worker])
                )
                if not number:
                    break
                _ITEM.pack_into(self._journals, at, 0, model)  # The worker may not have read the model yet.
                self._read[worker] += 1
                yield worker, reply, number - 1

    def forget(self, worker: int) -> None:
        """A new process starts its journal from the top."""
        self._read[worker] = 0


class PrefetchReader:
    """A worker's end."""

    def __init__(self, pipe: int, memory: int, worker: int) -> None:
        self._pipe = pipe
        self._journals = memoryview(mmap.mmap(memory, 0))
        self._worker = worker
        self._written = 0

    def take(self, reply: bytes) -> int | None:
        """The model to run next. If there is none, the reply is still to be sent."""
        at = _offset(self._worker, self._written)
        entry = self._journals[at : at + _ENTRY.size]
        entry[_ITEM.size :] = reply
        try:
            os.readv(self._pipe, [entry[: _ITEM.size]])
        except BlockingIOError:
            return None
        self._written += 1
        return int(_ITEM.unpack_from(entry)[1])
