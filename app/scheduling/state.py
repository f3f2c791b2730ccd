"""The state of a running scenario: it releases requests, schedules them and records how each one ends.

Its caller tells it the time and what the workers did, so real runs and simulations share it.
"""

import math
from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass
from enum import Enum, auto

from app.scheduling.estimator import Estimator
from app.scheduling.planner import Planner, PlannerConfig, Task
from app.scheduling.protocol import ModelStats, Request, Subgraph
from app.scheduling.records import RequestOutcome, RunRecords, Timing
from app.scheduling.traffic import Traffic

OnEnd = Callable[[Request, RequestOutcome], None]


@dataclass(frozen=True)
class Demand:
    """What one model asks for."""

    slo_us: float | None = None
    fixed_worker: int = 0
    max_backlog: float = math.inf
    requests_per_us: float = 0
    """The rate of a periodic model, otherwise 0."""


@dataclass(frozen=True)
class Limits:
    max_records: int
    """The limit on requests, and separately on subgraph runs."""
    max_empty_frames: float = math.inf
    """A stream gives up after this many frames if nothing has run yet."""


class EarlyEnd(Enum):
    TOO_MANY_RECORDS = auto()
    NOTHING_RUNS = auto()


class ScenarioState:
    def __init__(
        self,
        traffic: Traffic,
        demands: Sequence[Demand],
        config: PlannerConfig,
        estimator: Estimator,
        limits: Limits,
        emulated: Set[int] = frozenset(),
        on_end: OnEnd = lambda request, outcome: None,
    ) -> None:
        self.traffic = traffic
        self.records = RunRecords()
        self.early_end: EarlyEnd | None = None
        self.demands = demands
        self.estimator = estimator
        self._ends = [routes.end for routes in config.routes]
        self.planner = Planner(
            config,
            estimator,
            [ModelStats(each.slo_us or math.inf, each.requests_per_us) for each in demands],
            lambda request, now: self._end(request, RequestOutcome.DROPPED_SLO, now),
        )
        self._limits = limits
        self._emulated = emulated
        self._on_end = on_end
        self._released = 0
        self._backlog = [0] * len(demands)
        self._unended: dict[int, int] = {}
        """By batch, the number of requests that have not ended."""
        self._last_started_frame = 0
        self._last_deadline_us = 0.0
        self.frames = 0
        """The number of frames that have released a request."""

    @property
    def next_release_us(self) -> float:
        return math.inf if self.early_end else self.traffic.next_us()

    @property
    def over(self) -> bool:
        return not self._unended and self.next_release_us == math.inf

    def advance(self, now_us: float) -> list[Task]:
        """Releases what is due and schedules. Returns the tasks to start; call it again at `next_release_us`."""
        while self.next_release_us <= now_us:
            self.release_next(now_us)
        starts = self.planner.schedule(now_us)
        if starts:
            self._last_started_frame = self.traffic.frames
        elif not self._last_started_frame and self.traffic.frames > self._limits.max_empty_frames:
            self.early_end = EarlyEnd.NOTHING_RUNS
        return starts

    def release_next(self, now_us: float) -> list[Request]:
        """Releases the next batch, if there is one. Returns those of its requests that were not dropped."""
        if self.next_release_us == math.inf:
            return []
        batch, admitted = self.traffic.take(), []
        if max(self._released + batch.size, self.records.step_count) > self._limits.max_records:
            self.early_end = EarlyEnd.TOO_MANY_RECORDS
            return []
        demand, due_us = self.demands[batch.model], batch.scheduled_us
        deadline_us = due_us + (demand.slo_us or math.inf)
        self._last_deadline_us = max(self._last_deadline_us, due_us + (demand.slo_us or 0))
        self._unended[batch.id] = batch.size
        for number in range(self._released, self._released + batch.size):
            request = Request(
                number, batch.model, due_us, deadline_us, batch.frame, batch.id, demand.fixed_worker
            )
            request.released_us, request.ready_us = now_us, due_us
            self._backlog[batch.model] += 1
            if self._backlog[batch.model] > demand.max_backlog:
                self._end(request, RequestOutcome.DROPPED_BACKLOG, now_us)
            else:
                self.planner.submit(request)
                admitted.append(request)
        self._released += batch.size
        self.frames = self.traffic.frames
        return admitted

    def finished(self, worker: int, timing: Timing, now_us: float) -> None:
        task = self.planner.finish(worker, timing.inference_us, now_us)
        self._record_step(task, timing, failed=False)
        if task.request.done == self._ends[task.request.model]:
            self._end(task.request, RequestOutcome.COMPLETED, now_us, timing.ended_us)

    def prefetched(self, worker: int, request: Request, now_us: float) -> Subgraph:
        """Records that a worker took a request from the prefetch queue."""
        self._last_started_frame = self.traffic.frames
        return self.planner.start_prefetched(worker, request, now_us)

    def times_us(self, model: int) -> dict[int, float]:
        """See `Planner.times_us`."""
        return self.planner.times_us(model, self.demands[model].fixed_worker)

    def failed(self, worker: int, sent_us: float, now_us: float) -> None:
        """The worker is set aside. The request that it was running fails, and is not run a second time."""
        if task := self.planner.set_aside(worker):
            task.request.last_worker = worker
            self._record_step(task, Timing(sent_us, now_us, 0), failed=True)
            self._end(task.request, RequestOutcome.FAILED_WORKER, now_us)

    def give_up_waiting(self, now_us: float) -> None:
        """Fails the requests that wait for a worker which will not be back in time."""
        for request in self.planner.take_parked():
            self._end(request, RequestOutcome.FAILED_NO_WORKER, now_us)

    def _record_step(self, task: Task, timing: Timing, failed: bool) -> None:
        request = task.request
        if not request.steps:
            request.started_us = timing.began_us
        request.steps += 1
        request.waited_us += timing.began_us - request.ready_us
        request.ready_us = timing.ended_us
        request.inference_us += timing.inference_us
        request.emulated |= task.subgraph.worker in self._emulated
        self.records.add_step(task, timing, failed)

    def _end(
        self, request: Request, outcome: RequestOutcome, now_us: float, ended_us: float | None = None
    ) -> None:
        if outcome != RequestOutcome.COMPLETED:
            request.waited_us += now_us - request.ready_us
        self.records.add_request(request, outcome, ended_us or now_us)
        self._on_end(request, outcome)
        self._backlog[request.model] -= 1
        self._unended[request.batch] -= 1
        if not self._unended[request.batch]:
            del self._unended[request.batch]
            self.traffic.ended(request.batch, self._resume_us(now_us))

    def _resume_us(self, now_us: float) -> float:
        """After a frame in which nothing ran, a stream waits for that frame's deadline.

        Otherwise it would count drops as fast as the planner can make them.
        """
        is_stream = self._limits.max_empty_frames < math.inf
        is_empty = self._last_started_frame < self.traffic.frames
        return max(now_us, self._last_deadline_us) if is_stream and is_empty else now_us
