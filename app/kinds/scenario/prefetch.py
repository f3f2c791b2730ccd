"""The prefetch queue, from which a worker takes its next request without waking the runner.

When the workers use every CPU, each wake-up of the runner takes time from them. So the runner writes requests
whose order is predetermined into one pipe that all workers read. A worker reads an item directly into its
journal in shared memory. After the runner has emptied the pipe, every item that it did not get back is therefore
in a journal, even if that worker has died.
"""

import itertools
import os
import struct
import time
from collections.abc import Iterator, Sequence

from app.host import pipes, shared_memory

CAPACITY = 256
"""The most items in one offer. This keeps an offer a single atomic write."""
_JOURNAL = CAPACITY + 1
"""One extra entry, because a worker also writes into the entry after its last item."""
_ITEM = struct.Struct("=ii")
"""The request's position in the offer (from 1), and its model. Position 0 marks an empty journal entry."""
_ENTRY = struct.Struct("=iiqqq")
"""An item, then the reply for the task that the worker finished before it took the item."""
_PATIENCE_S, _PAUSE_S = 2, 0.00005
"""On Windows an item leaves the pipe a moment before it reaches the journal. It never does if the worker dies."""
_Taken = tuple[int, Sequence[int], int]
"""The worker, its previous reply, and the item's position in the offer."""


def _offset(worker: int, entry: int) -> int:
    return (worker * _JOURNAL + entry % _JOURNAL) * _ENTRY.size


class PrefetchQueue:
    """The runner's end."""

    def __init__(self, workers: Sequence[int]) -> None:
        self._pipe, self._write_end = pipes.create()
        self._read_into, self._untaken = (
            pipes.reader(self._pipe),
            memoryview(bytearray(CAPACITY * _ITEM.size)),
        )
        memory = shared_memory.create(_offset(max(workers) + 1, 0))
        self._journals = shared_memory.attach(memory)
        self._read = dict.fromkeys(workers, 0)
        self._offered = 0
        self.descriptors = self._pipe, memory

    def offer(self, models: Sequence[int]) -> None:
        self._offered = len(models)
        os.write(self._write_end, b"".join(map(_ITEM.pack, itertools.count(1), models)))

    def withdraw(self) -> Iterator[_Taken]:
        """Ends the offer, and yields the items that were taken."""
        missing = self._offered - (self._read_into(self._untaken) or 0) // _ITEM.size
        deadline = time.monotonic() + _PATIENCE_S
        while missing and time.monotonic() < deadline:
            for worker in self._read:
                missing -= len(entries := self._new_entries(worker))
                yield from entries
            if missing:
                time.sleep(_PAUSE_S)

    def _new_entries(self, worker: int) -> list[_Taken]:
        entries, journals = list[_Taken](), self._journals
        for entry in itertools.count(self._read[worker]):
            number, model, began, ended, inference = _ENTRY.unpack_from(
                journals, at := _offset(worker, entry)
            )
            if not number:
                break
            _ITEM.pack_into(journals, at, 0, model)  # The worker may not have read the model yet.
            entries.append((worker, (began, ended, inference), number - 1))
        self._read[worker] = entry
        return entries

    def forget(self, worker: int) -> None:
        """A new process starts its journal from the top."""
        self._read[worker] = 0


class PrefetchReader:
    """A worker's end."""

    def __init__(self, pipe: int, memory: int, worker: int) -> None:
        self._read_into = pipes.reader(pipe)
        self._journals = memoryview(shared_memory.attach(memory))
        self._worker = worker
        self._written = 0

    def take(self, reply: bytes) -> int | None:
        """Returns the model to run next. If that is None, the caller must still send the reply."""
        at = _offset(self._worker, self._written)
        entry = self._journals[at : at + _ENTRY.size]
        entry[_ITEM.size :] = reply
        if not self._read_into(entry[: _ITEM.size]):
            return None
        self._written += 1
        return int(_ITEM.unpack_from(entry)[1])
