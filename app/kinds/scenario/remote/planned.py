"""Dispatch where the scheduler must decide during the run, so that its decisions cross the link.

The planner's time is that at which its commands arrive. It sends a periodic release a little earlier still, and the
device holds it until it is due. Tasks that a scheduler has queued on a worker are sent at once.
"""

import gc
import itertools
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from app.errors import RunError
from app.host.cpus import wake_promptly
from app.kinds.scenario.remote.dispatcher import PROGRESS_INTERVAL_US, RemoteDispatcher
from app.kinds.scenario.remote.group import RemoteGroup
from app.kinds.scenario.remote.link_delay import Decision, Pace
from app.kinds.scenario.retries import Retries
from app.scheduling.planner import Task
from app.scheduling.state import ScenarioState
from app.targets.remote.worker.wire import Batch, Event, RubbishError

_EARLY_US = 500
"""It covers the planning, and the usual spread of the link's delay."""


@dataclass(slots=True)
class _Sent:
    task: Task
    planned_us: float
    """The planner's time."""
    planning_us: float
    cause_us: float
    """When a planner on the device would have been woken for it."""
    sent_ns: int
    released_us: float = 0


class PlannedDispatcher(RemoteDispatcher):
    def __init__(
        self, group: RemoteGroup, pace: Pace, retry_after_us: float, end_us: float, split: set[int]
    ) -> None:
        """`split` has the models whose requests need a slot."""
        super().__init__(group, pace)
        self._split, self._retries = split, Retries(group.restart, retry_after_us, end_us)
        self.warnings, self.counters.failures = self._retries.warnings, self._retries.failures
        self._tags = itertools.count()
        self._sent: dict[int, _Sent] = {}
        self._queued: dict[int, deque[int]] = {worker: deque() for worker in group.processes}
        """By worker, the tags of the tasks that the device has."""
        self._heard_us: dict[int, float] = {}
        """By worker, when a planner on the device would have heard the ends that this pass answers."""
        self._warming: dict[int, int] = {}
        """The tag of a restarted worker's last warm-up, with that worker."""

    def run(self, state: ScenarioState, on_progress: Callable[[float], None]) -> None:
        wake_promptly()
        gc.collect()
        gc.disable()
        clock, tasks = self._group.clock, self._group.tasks
        self._begin(state, _EARLY_US)
        now_us, report_at_us = 0.0, float(PROGRESS_INTERVAL_US)
        while True:
            now_us = max(now_us, self._latest_us, arrival_us := self._us(clock.arrival_ns()))
            if state.next_release_us <= arrival_us + _EARLY_US:
                now_us = max(now_us, state.next_release_us)
            self._plan(state, now_us)
            wake_us = self._retries.restart_due(state, now_us)
            if state.over:
                return
            if now_us >= report_at_us:
                on_progress(min(state.traffic.done(now_us), 1))
                report_at_us = now_us + PROGRESS_INTERVAL_US
            wait_us = min(wake_us, report_at_us, state.next_release_us - _EARLY_US) - self._us(
                clock.arrival_ns()
            )
            tasks.link.wait(0 if tasks.has_news else wait_us / 1e6)
            self._hear(state)

    def _plan(self, state: ScenarioState, now_us: float) -> None:
        began_ns, due_us = time.perf_counter_ns(), state.next_release_us
        state.advance(now_us)
        sent_ns = time.perf_counter_ns()
        self.counters.passes += 1
        self.counters.planning_us += (planning_us := (sent_ns - began_ns) / 1000)
        woken_us = min(due_us, now_us)
        cause_us = max(self._heard_us.values(), default=woken_us - self._delay.gained_us(woken_us))
        batches = []
        for worker, tags in self._queued.items():
            for task in state.planner.tasks_of(worker, len(tags)):
                tags.append(tag := next(self._tags))
                self._sent[tag] = _Sent(
                    task, now_us, planning_us, self._heard_us.get(worker, cause_us), sent_ns
                )
                batches.append(self._batch(task, tag))
        self._group.tasks.enqueue(batches)
        self._heard_us.clear()

    def _batch(self, task: Task, tag: int) -> Batch:
        request = task.request
        if request.model in self._split and request not in self._slots:
            self._slots[request] = self._group.free_slots.pop()
        batch = self._group.batch([task.subgraph], self._slots.get(request))
        return batch._replace(tag=tag, not_before_ns=self._ns(request.scheduled_us), is_urgent=True)

    def _hear(self, state: ScenarioState) -> None:
        for event in self._group.tasks.take_events():
            if sent := self._sent.get(event.tag):
                (self._ended if event.has_ended else self._released)(state, sent, event)
            elif event.has_ended and event.tag in self._warming:
                self._retries.restore(state, self._warming.pop(event.tag))
        if self._group.tasks.link.events:  # What a worker did before it failed counts first.
            return
        for worker, process in self._group.processes.items():
            try:
                while process.has_news:
                    if self._group.has_loaded(worker):
                        self._warm_up(state, worker)
            except RunError as error:
                self._set_aside(state, worker, error)
                return

    def _warm_up(self, state: ScenarioState, worker: int) -> None:
        batches = [
            each._replace(tag=next(self._tags), is_urgent=True) for each in self._group.warm_ups(worker)
        ]
        if batches:
            self._warming[batches[-1].tag] = worker
            self._group.tasks.enqueue(batches)
        else:
            self._retries.restore(state, worker)

    def _released(self, state: ScenarioState, sent: _Sent, release: Event) -> None:
        self._group.clock.observe(sent.sent_ns, release.arrived_ns)
        request, sent.released_us = sent.task.request, self._us(release.at_ns)
        if request.released_us == sent.planned_us or request.released_us > sent.released_us:
            request.released_us = sent.released_us

    def _ended(self, state: ScenarioState, sent: _Sent, end: Event) -> None:
        worker = sent.task.subgraph.worker
        if self._queued[worker].popleft() != end.tag or self._worker_of.get(end.child) != worker:
            raise RubbishError("a task ended out of turn")
        del self._sent[end.tag]
        decision = Decision(sent.cause_us, sent.planning_us, sent.released_us)
        self._heard_us[worker] = self._finish(state, end, sent.task.request, decision, sent.planning_us)
        state.planner.start_next(worker, self._us(end.at_ns))
        self._retries.in_a_row[worker] = 0

    def _set_aside(self, state: ScenarioState, worker: int, error: RunError) -> None:
        now_us, tags = self._us(self._group.clock.arrival_ns()), self._queued[worker]
        self._retries.set_aside(
            state, worker, error, self._sent[tags[0]].planned_us if tags else now_us, now_us
        )
        while tags:
            del self._sent[tags.pop()]
        self._group.processes[worker].stop()
