"""The timed part of a scenario: it sends tasks to real workers and reads their replies, on the real clock."""

import gc
import math
import sys
import time
from array import array
from collections.abc import Callable, Sequence

from app.errors import ServiceError
from app.host.cpus import wake_promptly
from app.host.waiting import wait_readable
from app.kinds.scenario.prefetch import CAPACITY
from app.kinds.scenario.worker_group import WorkerGroup
from app.scheduling.protocol import Request
from app.scheduling.records import RunCounters, Timing
from app.scheduling.state import ScenarioState
from benchd import Notice

_PROGRESS_INTERVAL_US = 1_000_000
_MAX_FAILURES_IN_A_ROW = 3
"""In a run without a time limit, requests stop waiting for a worker after this many failures in a row."""


class Dispatcher:
    def __init__(self, group: WorkerGroup, retry_after_us: float, end_us: float, plans_ahead: bool) -> None:
        self._plans_ahead = plans_ahead
        self._offered: list[Request] = []
        self._origin_ns = 0
        self._group = group
        self._retry_after_us = retry_after_us
        self._end_us = end_us
        self._slots: dict[Request, int] = {}
        self._sent: dict[int, tuple[Request, float]] = {}
        """By worker, its latest request and when that began."""
        self._retry_at_us: dict[int, float] = {}
        """When to restart each worker that is set aside. Infinite for one that is loading again."""
        self._failures_in_a_row: dict[int, int] = {}
        self.warnings: list[Notice] = []
        self.counters = RunCounters()
        self.dispatch_us = array("d")
        """For each task, the time from planning to its start, plus the time from its end until its reply was read."""

    def release_slot(self, request: Request) -> None:
        if (slot := self._slots.pop(request, None)) is not None:
            self._group.free_slots.append(slot)

    def run(self, state: ScenarioState, on_progress: Callable[[float], None]) -> None:
        wake_promptly()
        gc.collect()
        gc.disable()
        group, slots, clock = self._group, self._slots, self._now_us
        self._origin_ns, report_at_us = time.monotonic_ns(), float(_PROGRESS_INTERVAL_US)
        while True:
            starts = state.advance(now_us := clock())
            # Offer before the workers start, or a quick worker would find the prefetch queue empty.
            if self._plans_ahead and (offered := state.predetermined(CAPACITY)):
                group.prefetch.offer([request.model for request in offered])
                self._offered = offered
            self.counters.passes += 1
            self.counters.planning_us += clock() - now_us
            for request, subgraph, _ in starts:
                if request not in slots:
                    slots[request] = group.free_slots.pop()
                group.send(subgraph.worker, subgraph.id, slots[request])
                self._sent[subgraph.worker] = request, now_us
            wake_us = self._restart_failed(state, now_us) if self._retry_at_us else math.inf
            if state.over:
                return
            if now_us >= report_at_us:
                on_progress(min(state.traffic.done(now_us), 1))
                report_at_us = now_us + _PROGRESS_INTERVAL_US
            wait_us = min(wake_us, report_at_us, state.next_release_us) - clock()
            channels = wait_readable(group.channels, wait_us)
            if self._offered:
                self._record_prefetched(state)
            for worker in [group.channels[channel] for channel in channels]:
                self._read_reply(state, worker)

    def _now_us(self) -> float:
        return (time.monotonic_ns() - self._origin_ns) / 1000

    def _timing(self, reply: Sequence[int]) -> Timing:
        return Timing(
            (reply[0] - self._origin_ns) / 1000, (reply[1] - self._origin_ns) / 1000, reply[2] / 1000
        )

    def _record_prefetched(self, state: ScenarioState) -> None:
        """Tells the state which requests the workers took from the prefetch queue."""
        offered, self._offered = self._offered, []
        for worker, reply, position in self._group.prefetch.withdraw():
            timing, request = self._timing(reply), offered[position]
            self._slots[request] = self._slots.pop(self._sent[worker][0])  # The worker stays in its slot.
            self._sent[worker] = request, timing.ended_us
            state.finished(worker, timing, timing.ended_us)
            state.prefetched(worker, request, timing.ended_us)
            self.counters.taken_ahead += 1

    def _read_reply(self, state: ScenarioState, worker: int) -> None:
        try:
            reply = self._group.reply(worker)
        except ServiceError as error:
            self._set_aside(state, worker, error, self._now_us())
            return
        if worker in self._retry_at_us:
            del self._retry_at_us[worker]
            state.restored(worker)
        else:
            state.finished(worker, timing := self._timing(reply), now_us := self._now_us())
            self.dispatch_us.append(now_us - self._sent[worker][1] - (timing.ended_us - timing.began_us))
            self._failures_in_a_row[worker] = 0

    def _set_aside(self, state: ScenarioState, worker: int, error: ServiceError, now_us: float) -> None:
        message = f"worker {worker} was set aside after {now_us / 1000:,.0f} ms: {error}"
        print(message, file=sys.stderr)
        if not self.counters.failures[worker]:
            self.warnings.append(Notice(code="worker_failed", message=message))
        self.counters.failures[worker] += 1
        self._failures_in_a_row[worker] = self._failures_in_a_row.get(worker, 0) + 1
        if worker not in self._retry_at_us:
            state.failed(worker, self._sent[worker][1] if worker in self._sent else now_us, now_us)
        self._retry_at_us[worker] = now_us + self._retry_after_us
        self._group.stop(worker)

    def _restart_failed(self, state: ScenarioState, now_us: float) -> float:
        """Restarts the workers whose retry interval has passed. Returns when to check again."""
        for worker, retry_at_us in self._retry_at_us.items():
            if retry_at_us <= now_us:
                self._group.start(worker)
                self._retry_at_us[worker] = math.inf
        keep_failing = all(
            self._failures_in_a_row[worker] >= _MAX_FAILURES_IN_A_ROW for worker in self._retry_at_us
        )
        if now_us >= self._end_us or (keep_failing and self._end_us == math.inf):
            state.give_up_waiting(now_us)
        return min(*self._retry_at_us.values(), self._end_us if now_us < self._end_us else math.inf)
