"""The adaptive scheduler's forecast of the near future. Times count from now."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from app.scheduling.protocol import Costs, Plan, Request, Situation, Subgraph

FAIR_SHARE = 0.25
"""A model is starved while it has had less than this part of an equal share of the workers' time."""
CAUTION = 2.0
"""A request is safe if it ends in time even after overrunning by this many mean deviations."""
TOLERATED_LOSS = 1.0
_LOOK_AHEAD = 12
"""How many requests of each queue the forecast covers."""


class Route(NamedTuple):
    first: Subgraph
    legs: Sequence[tuple[int, float]]
    """Each step's worker, and its time including the transfer and the safety margin."""
    stretch: float

    def finish_us(self, waits_us: Sequence[float]) -> float:
        time_us = 0.0
        for worker, leg_us in self.legs:
            time_us = max(time_us, waits_us[worker]) + leg_us
        return time_us

    def book(self, waits_us: list[float]) -> None:
        for worker, leg_us in self.legs:
            waits_us[worker] += leg_us


class StageQueue(NamedTuple):
    """The requests at one stage of one model, sorted by deadline."""

    requests: list[Request]
    ideal: Plan
    """The best plan if every worker were idle."""
    routes: list[Route]
    has_deadline: bool
    is_starved: bool


class Lookahead:
    def __init__(self, situation: Situation, costs: Costs) -> None:
        self._situation, self._costs = situation, costs
        self.idle = set(situation.idle)
        self._waits_us = list(situation.waits_us)
        self._no_waits_us = [0.0 if wait_us < math.inf else wait_us for wait_us in situation.waits_us]
        self._workers = self._no_waits_us.count(0)
        model_stats = situation.model_stats
        self._floor_us = FAIR_SHARE * sum(each.used_us for each in model_stats) / len(model_stats)

    @property
    def is_at_rest(self) -> bool:
        return len(self.idle) == self._workers

    def queue(self, requests: list[Request]) -> StageQueue:
        """Builds a stage's queue. Its routes are the best plan, and the whole model on each worker."""
        requests.sort(key=lambda request: request.deadline_us)
        head, costs = requests[0], self._costs
        stats = self._situation.model_stats[head.model]
        is_crowded = not self.is_at_rest or len(requests) > 1
        stretch = max(stats.stretch[is_crowded] + CAUTION * stats.deviation[is_crowded], 1)
        ideal = costs.plan(head, self._no_waits_us)
        plans = [ideal] if self.is_at_rest else [ideal, costs.plan(head, self._waits_us)]
        ways = dict.fromkeys(plan.steps for plan in plans)
        if not head.done:
            ways |= {
                (whole,): None for at in range(len(self._waits_us)) if (whole := costs.whole(head.model, at))
            }
        transfer_us = (ideal.finish_us - sum(map(costs.expected_us, ideal.steps))) / len(ideal.steps)
        routes = [
            Route(
                steps[0],
                [(step.worker, (costs.expected_us(step) + transfer_us) * stretch) for step in steps],
                stretch,
            )
            for steps in ways
        ]
        return StageQueue(
            requests, ideal, routes, head.deadline_us < math.inf, stats.used_us < self._floor_us
        )

    def offer(self, queue: StageQueue) -> tuple[Request, Route, bool] | None:
        """Returns (request, route, is_risky) for an idle worker: the oldest safe request, or else the newest."""
        now_us, waits_us = self._situation.now_us, self._waits_us
        open_routes = [route for route in queue.routes if route.first.worker in self.idle]
        if not open_routes:
            return None
        route = min(open_routes, key=lambda route: route.finish_us(waits_us))
        finish_us = route.finish_us(waits_us)
        if not queue.has_deadline:
            soonest_us = min(each.finish_us(waits_us) for each in queue.routes)
            # Use a slow worker only if the fastest one could not empty the queue sooner.
            is_worth_it = finish_us <= soonest_us + (len(queue.requests) - 1) * queue.ideal.finish_us
            return (queue.requests[0], route, False) if is_worth_it or self.is_at_rest else None
        for request in queue.requests:
            if now_us + finish_us <= request.deadline_us:
                return request, route, False
        newest = queue.requests[-1]
        if any(now_us + each.finish_us(waits_us) <= newest.deadline_us for each in queue.routes):
            return None  # A busy worker will be in time.
        has_a_chance = now_us + finish_us / route.stretch <= newest.deadline_us
        return (newest, route, True) if has_a_chance or self.is_at_rest else None

    def take(self, route: Route) -> None:
        self.idle.remove(route.first.worker)
        self._waits_us[route.first.worker] += route.legs[0][1]

    def _after(self, route: Route) -> list[float]:
        route.book(waits_us := list(self._waits_us))
        return waits_us

    def delays(self, queues: Sequence[StageQueue], route: Route) -> bool:
        """Whether taking the route would make more of these queues' requests late."""
        waiting = [
            (request.deadline_us - self._situation.now_us, queue.routes)
            for queue in queues
            if queue.has_deadline
            for request in queue.requests[-_LOOK_AHEAD:]
        ]
        waiting.sort(key=lambda entry: entry[0])
        after = _in_time(waiting, self._after(route))
        return after < len(waiting) and after < _in_time(waiting, list(self._waits_us))

    def blocks(self, queue: StageQueue, route: Route) -> bool:
        """Whether more than one cheaper request would arrive and expire while no worker is free."""
        if self.is_at_rest:
            return False
        blocked_us, lost = min(self._after(route)), 0.0
        for other in self._situation.model_stats:
            if other.requests_per_us and (service_us := other.service_us) < queue.ideal.finish_us / 2:
                lost += other.requests_per_us * max(blocked_us - (other.slo_us - service_us), 0)
        return lost > TOLERATED_LOSS


def _in_time(waiting: Sequence[tuple[float, list[Route]]], waits_us: list[float]) -> int:
    count = 0
    for deadline_us, routes in waiting:
        finish_us, at = min((route.finish_us(waits_us), at) for at, route in enumerate(routes))
        if finish_us <= deadline_us:
            routes[at].book(waits_us)
            count += 1
    return count
