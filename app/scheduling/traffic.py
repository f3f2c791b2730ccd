"""When requests are released: the three execution modes."""

import heapq
import math
from collections.abc import Mapping, Sequence
from graphlib import TopologicalSorter
from typing import NamedTuple, Protocol


class Batch(NamedTuple):
    """Requests for one model, due at one time."""

    id: int
    model: int
    size: int
    frame: int
    scheduled_us: float


class Traffic(Protocol):
    frames: int

    def next_us(self) -> float:
        """When the next batch is due. Infinite if there is none, or if it waits for requests to end."""

    def take(self) -> Batch:
        """The next batch."""

    def ended(self, batch: int, now_us: float) -> None:
        """The last of this batch's requests has completed, been dropped or failed."""

    def done(self, now_us: float) -> float:
        """The progress, from 0 to 1."""


class FrameEntry(NamedTuple):
    model: int
    size: int
    after: Sequence[int] = ()


class Frames:
    """One frame after another. An entry is released when the entries that it depends on have ended.

    A workload is its own list of frames. A stream is one frame, repeated until the time is up.
    """

    def __init__(
        self, frames: Sequence[Mapping[int, FrameEntry]], repeat_for_us: float | None = None
    ) -> None:
        self._all = frames
        self._repeat_for_us = repeat_for_us
        self.frames = 0
        self._ready: list[Batch] = []
        self._begin_frame()
        self._advance(0)

    def _begin_frame(self) -> None:
        self._entries = self._all[self.frames % len(self._all)]
        self._order = TopologicalSorter({key: entry.after for key, entry in self._entries.items()})
        self._order.prepare()
        self.frames += 1

    def _advance(self, now_us: float) -> None:
        while True:
            if not self._order.is_active():
                limit_us = self._repeat_for_us
                if self.frames == len(self._all) if limit_us is None else now_us >= limit_us:
                    return
                self._begin_frame()
            elif not (ready := self._order.get_ready()):
                return
            else:
                for key in ready:
                    if (entry := self._entries[key]).size:
                        heapq.heappush(
                            self._ready, Batch(key, entry.model, entry.size, self.frames - 1, now_us)
                        )
                    else:
                        self._order.done(key)

    def next_us(self) -> float:
        return self._ready[0].scheduled_us if self._ready else math.inf

    def take(self) -> Batch:
        return heapq.heappop(self._ready)

    def ended(self, batch: int, now_us: float) -> None:
        self._order.done(batch)
        self._advance(now_us)

    def done(self, now_us: float) -> float:
        return now_us / self._repeat_for_us if self._repeat_for_us else (self.frames - 1) / len(self._all)


class Periodic:
    """Each model has its own timetable, which starts at time 0.

    In an open loop the timetable is fixed, so a slow machine does not get less load. In a closed loop a batch is
    due one period after the previous one was due, or when that one ends if that is later.
    """

    def __init__(
        self, periods_us: Sequence[float], sizes: Sequence[int], duration_us: float, closed_loop: bool
    ) -> None:
        self._periods_us = periods_us
        self._sizes = sizes
        self._duration_us = duration_us
        self._closed_loop = closed_loop
        self._timetable = [(0.0, model, 0) for model in range(len(sizes))]
        self._outstanding: dict[int, Batch] = {}
        self.frames = 0

    def next_us(self) -> float:
        return self._timetable[0][0] if self._timetable else math.inf

    def take(self) -> Batch:
        due_us, model, frame = heapq.heappop(self._timetable)
        batch = Batch(self.frames, model, self._sizes[model], frame, due_us)
        self.frames += 1
        if self._closed_loop:
            self._outstanding[batch.id] = batch
        else:
            self._follow(batch, (frame + 1) * self._periods_us[model])
        return batch

    def ended(self, batch: int, now_us: float) -> None:
        if last := self._outstanding.pop(batch, None):
            self._follow(last, max(last.scheduled_us + self._periods_us[last.model], now_us))

    def _follow(self, batch: Batch, due_us: float) -> None:
        if due_us < self._duration_us:
            heapq.heappush(self._timetable, (due_us, batch.model, batch.frame + 1))

    def done(self, now_us: float) -> float:
        return now_us / self._duration_us
