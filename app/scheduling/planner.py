"""Holds the queues, asks each scheduler in turn, and carries out what it decides."""

import math
from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice, takewhile
from operator import attrgetter
from typing import NamedTuple

from app.scheduling.estimator import Estimator
from app.scheduling.protocol import Costs, Dispatch, ModelStats, Plan, Request, Situation, Subgraph
from app.scheduling.routes import Routes, Transfer
from app.scheduling.schedulers import Policy
from app.scheduling.search import Search

_REVIEW_EVERY = 8
"""In requests of a model. A model may have hundreds of subgraphs, too many to check after each request."""
_OVERLOAD_WEIGHT = 1 / 8
"""The weight of a request that was dropped while all workers were busy. Such a drop rarely means a bad estimate."""
_RUNNING = attrgetter("running")


class Task(NamedTuple):
    request: Request
    subgraph: Subgraph
    expected_us: float


@dataclass(slots=True)
class _Worker:
    available: bool
    running: Task | None = None
    due_us: float = 0
    queued: deque[Task] = field(default_factory=deque)
    queued_us: float = 0
    finished_at_us: float = 0

    def wait_us(self, now_us: float) -> float:
        if not self.available:
            return math.inf
        # A task that has overrun its estimate is expected to need that overrun once more.
        return self.queued_us + (max(abs(self.due_us - now_us), 1) if self.running else 0)

    def start_next(self, now_us: float) -> Task:
        self.running = task = self.queued.popleft()
        self.queued_us = self.queued_us - task.expected_us if self.queued else 0
        self.due_us = now_us + task.expected_us
        return task

    def is_idle_since(self, time_us: float) -> bool:
        return self.available and not (self.running or self.queued) and self.finished_at_us <= time_us

    def is_about_to_measure(self, subgraph: Subgraph) -> bool:
        upcoming = self.running or (self.queued[0] if self.queued else None)
        return upcoming is not None and upcoming.subgraph is subgraph


@dataclass(frozen=True)
class PlannerConfig:
    """What stays the same through a run."""

    workers: Sequence[int]
    routes: Sequence[Routes]
    """By model."""
    queue_of: Sequence[int]
    policies: Sequence[Policy]
    """By queue."""
    window: int | None
    transfer_us: Transfer


class Planner:
    def __init__(
        self,
        config: PlannerConfig,
        estimator: Estimator,
        model_stats: Sequence[ModelStats],
        on_drop: Callable[[Request, float], None],
    ) -> None:
        self._config = config
        self._estimator = estimator
        self._model_stats = model_stats
        self._on_drop = on_drop
        self._workers = [_Worker(worker in config.workers) for worker in range(max(config.workers) + 1)]
        # These are ordered sets: removing the first request, or any other, takes constant time.
        self._queues: list[OrderedDict[Request, None]] = [OrderedDict() for _ in config.policies]
        self._parked: list[Request] = []
        """Requests that only a worker which is set aside can run. In a queue they would fill its window."""
        self._set_aside = 0
        self._ended = [0.0] * len(config.routes)
        """By model, the requests that were completed or dropped since its last review."""
        self._reservations: Counter[Subgraph] = Counter()
        self._plans: dict[tuple[float, ...], Plan] = {}
        """A cache of this pass's plans. It is cleared when an estimate changes."""
        wholes = {
            (subgraph.model, subgraph.worker): subgraph
            for routes in config.routes
            for subgraph in routes.subgraphs
            if subgraph.units == routes.end
        }
        self._runs_anywhere = {
            model for model, _ in wholes if all((model, worker) in wholes for worker in config.workers)
        }
        """The models that every worker can run whole."""
        expected_us = estimator.expected_us
        self._searches = [Search(routes, expected_us, config.transfer_us) for routes in config.routes]
        self._costs = Costs(
            self._plan_once,
            lambda subgraph: expected_us[subgraph.id],
            lambda *key: wholes.get(key),
            lambda request: config.routes[request.model].starters[request.done],
        )

    def _plan_once(self, request: Request, waits_us: Sequence[float]) -> Plan:
        """Caches plans. Under overload a scheduler is asked again after each drop, and repeats its searches."""
        key = request.model, request.done, request.last_worker, *waits_us
        if not (plan := self._plans.get(key)):
            plan = self._plans[key] = self._searches[request.model].plan(request, waits_us)
        return plan

    def submit(self, request: Request) -> None:
        """A new request, or the rest of one, goes to the back of its queue."""
        if self._set_aside and not self._can_run(request):
            self._parked.append(request)
        else:
            self._queues[self._config.queue_of[request.model]][request] = None

    def _can_run(self, request: Request) -> bool:
        if self._config.policies[self._config.queue_of[request.model]].fixed:
            return self._workers[request.fixed_worker].available
        waits_us = [worker.wait_us(0) for worker in self._workers]
        return self._searches[request.model].plan(request, waits_us).finish_us < math.inf

    def schedule(self, now_us: float) -> list[Task]:
        """One pass. Returns the tasks to start now."""
        self._plans.clear()
        for policy, queue in zip(self._config.policies, self._queues, strict=True):
            # A drop leaves free the worker that it was meant for, so the scheduler is asked again.
            while queue and self._ask_scheduler(policy, queue, now_us):
                pass
        return [worker.start_next(now_us) for worker in self._workers if worker.queued and not worker.running]

    def tasks_of(self, worker_id: int, skipped: int) -> list[Task]:
        """The worker's running task and then its queued ones, without the first few."""
        worker = self._workers[worker_id]
        return list(islice(chain([worker.running] if worker.running else (), worker.queued), skipped, None))

    def times_us(self, model: int, fixed_worker: int) -> dict[int, float]:
        """By worker that could start a request of this model, the time that its steps would take on an idle machine."""
        routes, expected_us = self._config.routes[model], self._estimator.expected_us
        if all(subgraph.units == routes.end for subgraph in routes.subgraphs):
            is_fixed = self._config.policies[self._config.queue_of[model]].fixed
            return {
                each.worker: expected_us[each.id]
                for each in routes.subgraphs
                if not is_fixed or each.worker == fixed_worker
            }
        steps = self._plan_once(Request(-1, model), [0] * len(self._workers)).steps
        return {steps[0].worker: sum(expected_us[each.id] for each in steps)}

    def start_next(self, worker_id: int, now_us: float) -> None:
        """Records that an idle worker went on to its next queued task by itself, if it has one."""
        if (worker := self._workers[worker_id]).queued:
            worker.start_next(now_us)

    def _ask_scheduler(self, policy: Policy, queue: OrderedDict[Request, None], now_us: float) -> bool:
        """Returns whether a request was dropped."""
        workers, expected_us = self._workers, self._estimator.expected_us
        idle = [
            at
            for at, worker in enumerate(workers)
            if worker.available and not (worker.running or worker.queued)
        ]
        if not idle and not policy.fixed:
            return False
        reserved_us = [0.0] * len(workers)
        for subgraph, count in self._reservations.items():
            reserved_us[subgraph.worker] += count * expected_us[subgraph.id]
        situation = Situation(
            now_us, idle, [worker.wait_us(now_us) for worker in workers], reserved_us, self._model_stats
        )
        window = islice(queue, self._config.window) if policy.windowed else queue
        dropped = False
        for decision in list(policy.schedule(window, situation, self._costs)):
            del queue[decision.request]
            if not isinstance(decision, Dispatch):
                self._drop(decision.request, decision.steps, now_us)
            elif self._dispatch(decision, now_us):
                continue
            dropped = True
        return dropped

    def _dispatch(self, decision: Dispatch, now_us: float) -> bool:
        """Under every scheduler, a request is dropped if even this one step would end past its deadline."""
        request, subgraph, reservation = decision
        worker, expected_us = self._workers[subgraph.worker], self._estimator.expected_us[subgraph.id]
        if now_us + worker.wait_us(now_us) + expected_us > request.deadline_us:
            self._drop(request, (subgraph,), now_us)
            return False
        self._reserve(request, reservation)
        worker.queued.append(Task(request, subgraph, expected_us))
        worker.queued_us += expected_us
        return True

    def _drop(self, request: Request, steps: Sequence[Subgraph], now_us: float) -> None:
        for subgraph in steps:
            about_to_be_checked = self._workers[subgraph.worker].is_about_to_measure(subgraph)
            if not about_to_be_checked and self._estimator.reset_if_stale(subgraph.id, request.released_us):
                self._plans.clear()
        self._reserve(request, None)
        has_spare_worker = any(worker.is_idle_since(request.released_us) for worker in self._workers)
        self._count_ended(request.model, 1 if has_spare_worker else _OVERLOAD_WEIGHT)
        self._on_drop(request, now_us)

    def _count_ended(self, model: int, weight: float = 1) -> None:
        """Every few requests, tells the estimator about unused subgraphs, so that they get their trials."""
        self._ended[model] += weight
        if self._ended[model] < _REVIEW_EVERY:
            return
        self._ended[model] -= _REVIEW_EVERY
        for subgraph in self._config.routes[model].subgraphs:
            if not self._workers[subgraph.worker].is_about_to_measure(subgraph):
                self._estimator.count_unused(subgraph.id, _REVIEW_EVERY)
        self._plans.clear()

    def _reserve(self, request: Request, subgraph: Subgraph | None) -> None:
        if old := request.reserved:
            self._reservations[old] -= 1
            if not self._reservations[old]:
                del self._reservations[old]
        if subgraph:
            self._reservations[subgraph] += 1
        request.reserved = subgraph

    def predetermined(self, most: int) -> list[Request]:
        """Requests that would go, in this order, to whichever worker finishes next.

        It holds only while no request arrives and every model runs whole.
        """
        waiting = [
            (policy, queue)
            for policy, queue in zip(self._config.policies, self._queues, strict=True)
            if queue
        ]
        workers, window = self._config.workers, self._config.window
        if len(waiting) != 1 or not all(
            self._workers[at].running and not self._workers[at].queued for at in workers
        ):
            return []
        policy, queue = waiting[0]
        if policy.predetermined is None:
            return []

        def is_free_to_go(request: Request) -> bool:
            """A request with a deadline needs the planner, which checks the deadline at dispatch."""
            return request.deadline_us == math.inf and request.model in self._runs_anywhere

        upcoming = islice(queue, window and most + window)
        return list(
            islice(
                takewhile(is_free_to_go, policy.predetermined(upcoming, window, workers, self._costs)), most
            )
        )

    def start_prefetched(self, worker_id: int, request: Request, now_us: float) -> Subgraph:
        """Records that an idle worker has begun a predetermined request."""
        del self._queues[self._config.queue_of[request.model]][request]
        subgraph, worker = self._costs.whole(request.model, worker_id), self._workers[worker_id]
        assert subgraph
        worker.running = Task(request, subgraph, self._estimator.expected_us[subgraph.id])
        worker.due_us = now_us + worker.running.expected_us
        return subgraph

    def finish(self, worker_id: int, inference_us: float, now_us: float) -> Task:
        """The worker's task has run. What is left of its request is queued again."""
        worker = self._workers[worker_id]
        assert worker.running
        task, worker.running = worker.running, None
        worker.finished_at_us = now_us
        request, subgraph, expected_us = task
        stats, is_crowded = self._model_stats[request.model], any(map(_RUNNING, self._workers))
        stats.observe(now_us - worker.due_us + expected_us, expected_us, is_crowded)
        self._estimator.observe(subgraph.id, inference_us, now_us)
        request.done |= subgraph.units
        request.last_worker = worker_id
        if request.done != self._config.routes[request.model].end:
            self.submit(request)
        else:
            stats.completed += 1
            self._count_ended(request.model)
        return task

    def set_aside(self, worker_id: int) -> Task | None:
        """Returns the task that was running. The worker's queued tasks are scheduled again."""
        worker, self._workers[worker_id] = self._workers[worker_id], _Worker(available=False)
        self._set_aside += 1
        if worker.running:
            self._reserve(worker.running.request, None)
        self._resubmit([task.request for task in worker.queued])
        return worker.running

    def restore(self, worker_id: int) -> None:
        self._workers[worker_id].available = True
        self._set_aside -= 1
        for routes in self._config.routes:
            for subgraph in routes.subgraphs:
                if subgraph.worker == worker_id:
                    self._estimator.restarted(subgraph.id)
        self._resubmit(self.take_parked())

    def take_parked(self) -> list[Request]:
        parked, self._parked = self._parked, []
        for request in parked:
            self._reserve(request, None)
        return parked

    def _resubmit(self, first: Sequence[Request]) -> None:
        waiting = [*first, *(request for queue in self._queues for request in queue)]
        for queue in self._queues:
            queue.clear()
        for request in waiting:
            self.submit(request)
