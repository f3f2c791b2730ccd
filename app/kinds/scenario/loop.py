"""The timed part of a scenario: the runner's loop around the real clock and the real workers."""

import gc
import math
import select
import sys
import time
from array import array
from collections.abc import Callable, Sequence

from app.errors import ServiceError
from app.host.cpus import wake_promptly
from app.kinds.scenario.crew import Crew
from app.kinds.scenario.tickets import CAPACITY
from app.scheduling.course import Course
from app.scheduling.ledger import Effort, Timing
from app.scheduling.terms import Request
from benchd import Notice

_PROGRESS_INTERVAL_US = 1_000_000
_MAX_STRIKES = 3
"""With no end to the running time, requests stop waiting for a worker after it fails this often in a row."""


class Loop:
    def __init__(self, crew: Crew, retry_after_us: float, end_us: float, plans_ahead: bool) -> None:
        self._plans_ahead = plans_ahead
        self._offered: list[Request] = []
        self._origin_ns = 0
        self._crew = crew
        self._retry_after_us = retry_after_us
        self._end_us = end_us
        self._slots: dict[Request, int] = {}
        self._sent: dict[int, tuple[Request, float]] = {}
        """By worker, its latest request and when that began."""
        self._retry_at_us: dict[int, float] = {}
        """The workers that are set aside. Infinite for one that is loading again."""
        self._strikes: dict[int, int] = {}
        self.warnings: list[Notice] = []
        self.effort = Effort()
        self.dispatch_us = array("d")
        """For each task, the time from its pass until it began, plus that from its end until its reply was read."""

    def release_slot(self, request: Request) -> None:
        if (slot := self._slots.pop(request, None)) is not None:
            self._crew.free_slots.append(slot)

    def run(self, course: Course, on_progress: Callable[[float], None]) -> None:
        wake_promptly()
        gc.collect()
        gc.disable()
        crew, slots, clock = self._crew, self._slots, self._now_us
        self._origin_ns, report_at_us = time.monotonic_ns(), float(_PROGRESS_INTERVAL_US)
        while True:
            starts = course.advance(now_us := clock())
            # Before the workers start, or a quick one would find no ticket.
            if self._plans_ahead and (offered := course.foregone(CAPACITY)):
                crew.tickets.offer([request.model for request in offered])
                self._offered = offered
            self.effort.passes += 1
            self.effort.planning_us += clock() - now_us
            for request, subgraph, _ in starts:
                if request not in slots:
                    slots[request] = crew.free_slots.pop()
                crew.send(subgraph.worker, subgraph.id, slots[request])
                self._sent[subgraph.worker] = request, now_us
            wake_us = self._attend_to_failed(course, now_us) if self._retry_at_us else math.inf
            if course.over:
                return
            if now_us >= report_at_us:
                on_progress(min(course.traffic.done(now_us), 1))
                report_at_us = now_us + _PROGRESS_INTERVAL_US
            wait_us = min(wake_us, report_at_us, course.next_release_us) - clock()
            # Not epoll or poll, which round a timeout up to whole milliseconds.
            channels = select.select(crew.channels, (), (), max(wait_us, 0) / 1e6)[0]
            if self._offered:
                self._catch_up(course)
            for worker in [crew.channels[channel] for channel in channels]:
                self._hear(course, worker)

    def _now_us(self) -> float:
        return (time.monotonic_ns() - self._origin_ns) / 1000

    def _timing(self, reply: Sequence[int]) -> Timing:
        return Timing(
            (reply[0] - self._origin_ns) / 1000, (reply[1] - self._origin_ns) / 1000, reply[2] / 1000
        )

    def _catch_up(self, course: Course) -> None:
        """Tells the course what the workers did by themselves."""
        offered, self._offered = self._offered, []
        for worker, reply, position in self._crew.tickets.withdraw():
            timing, request = self._timing(reply), offered[position]
            self._slots[request] = self._slots.pop(self._sent[worker][0])  # The worker stays in its slot.
            self._sent[worker] = request, timing.ended_us
            course.finished(worker, timing, timing.ended_us)
            course.took(worker, request, timing.ended_us)
            self.effort.taken_ahead += 1

    def _hear(self, course: Course, worker: int) -> None:
        try:
            reply = self._crew.reply(worker)
        except ServiceError as error:
            self._set_aside(course, worker, error, self._now_us())
            return
        if worker in self._retry_at_us:
            del self._retry_at_us[worker]
            course.restored(worker)
        else:
            course.finished(worker, timing := self._timing(reply), now_us := self._now_us())
            self.dispatch_us.append(now_us - self._sent[worker][1] - (timing.ended_us - timing.began_us))
            self._strikes[worker] = 0

    def _set_aside(self, course: Course, worker: int, error: ServiceError, now_us: float) -> None:
        message = f"worker {worker} was set aside after {now_us / 1000:,.0f} ms: {error}"
        print(message, file=sys.stderr)
        if not self.effort.failures[worker]:
            self.warnings.append(Notice(code="worker_failed", message=message))
        self.effort.failures[worker] += 1
        self._strikes[worker] = self._strikes.get(worker, 0) + 1
        if worker not in self._retry_at_us:
            course.failed(worker, self._sent[worker][1] if worker in self._sent else now_us, now_us)
        self._retry_at_us[worker] = now_us + self._retry_after_us
        self._crew.stop(worker)

    def _attend_to_failed(self, course: Course, now_us: float) -> float:
        """Starts afresh the workers whose interval has passed. Returns when to look again."""
        for worker, retry_at_us in self._retry_at_us.items():
            if retry_at_us <= now_us:
                self._crew.start(worker)
                self._retry_at_us[worker] = math.inf
        struck_out = all(self._strikes[worker] >= _MAX_STRIKES for worker in self._retry_at_us)
        if now_us >= self._end_us or (struck_out and self._end_us == math.inf):
            course.give_up_waiting(now_us)
        return min(*self._retry_at_us.values(), self._end_us if now_us < self._end_us else math.inf)
