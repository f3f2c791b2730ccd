"""The timed part of a scenario: it sends tasks to real workers and reads their replies, on the real clock."""

import gc
import time
from array import array
from collections.abc import Callable, Sequence

from app.errors import ServiceError
from app.host.cpus import wake_promptly
from app.host.waiting import wait_readable
from app.kinds.scenario.prefetch import CAPACITY
from app.kinds.scenario.retries import Retries
from app.kinds.scenario.worker_group import WorkerGroup
from app.scheduling.protocol import Request
from app.scheduling.records import RequestOutcome, RunCounters, Timing
from app.scheduling.state import ScenarioState

_PROGRESS_INTERVAL_US = 1_000_000


class LocalDispatcher:
    def __init__(self, group: WorkerGroup, retry_after_us: float, end_us: float, plans_ahead: bool) -> None:
        self._plans_ahead = plans_ahead
        self._offered: list[Request] = []
        self._origin_ns = 0
        self._group = group
        self._retries = Retries(group.start, retry_after_us, end_us)
        self._slots: dict[Request, int] = {}
        self._sent: dict[int, tuple[Request, float]] = {}
        """By worker, its latest request and when that began."""
        self.warnings = self._retries.warnings
        self.counters = RunCounters(failures=self._retries.failures)
        self.dispatch_us = array("d")

    def link(self) -> None:
        return None

    def on_end(self, request: Request, outcome: RequestOutcome) -> None:
        if (slot := self._slots.pop(request, None)) is not None:
            self._group.free_slots.append(slot)

    def run(self, state: ScenarioState, on_progress: Callable[[float], None]) -> None:
        wake_promptly()
        gc.collect()
        gc.disable()
        group, slots, clock = self._group, self._slots, self._now_us
        self._origin_ns, report_at_us = time.perf_counter_ns(), float(_PROGRESS_INTERVAL_US)
        while True:
            starts = state.advance(now_us := clock())
            # Offer before the workers start, or a quick worker would find the prefetch queue empty.
            if self._plans_ahead and (offered := state.planner.predetermined(CAPACITY)):
                group.prefetch.offer([request.model for request in offered])
                self._offered = offered
            self.counters.passes += 1
            self.counters.planning_us += clock() - now_us
            for request, subgraph, _ in starts:
                if request not in slots:
                    slots[request] = group.free_slots.pop()
                group.send(subgraph.worker, subgraph.id, slots[request])
                self._sent[subgraph.worker] = request, now_us
            wake_us = self._retries.restart_due(state, now_us)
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
        return (time.perf_counter_ns() - self._origin_ns) / 1000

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
            now_us = self._now_us()
            sent_us = self._sent[worker][1] if worker in self._sent else now_us
            self._retries.set_aside(state, worker, error, sent_us, now_us)
            self._group.stop(worker)
            return
        if worker in self._retries.retry_at_us:
            self._retries.restore(state, worker)
        else:
            state.finished(worker, timing := self._timing(reply), now_us := self._now_us())
            self.dispatch_us.append(now_us - self._sent[worker][1] - (timing.ended_us - timing.began_us))
            self._retries.in_a_row[worker] = 0
