"""Tries to finish as many requests as possible within their SLO.

The earliest deadline goes first, with two exceptions: it would make a request of higher priority late, or it
would occupy the last free worker while cheaper requests arrive and expire. Starved models have the highest
priority, then the cheapest. A request that would be late even on idle workers is dropped.
"""

import math
from collections.abc import Hashable, Iterable, Iterator

from app.scheduling.protocol import Costs, Decision, Dispatch, Drop, Request, Situation
from app.scheduling.schedulers.lookahead import Lookahead, Route, StageQueue


def schedule(window: Iterable[Request], situation: Situation, costs: Costs) -> Iterator[Decision]:
    stages: dict[Hashable, list[Request]] = {}
    for request in window:
        stages.setdefault(request.stage, []).append(request)
    lookahead, queues = Lookahead(situation, costs), []
    for requests in stages.values():
        queue = lookahead.queue(requests)
        while requests and requests[0].deadline_us < situation.now_us + queue.ideal.finish_us:
            yield Drop(requests.pop(0), queue.ideal.steps)
        queues += [queue] if requests else []
    queues.sort(key=lambda queue: (not queue.is_starved, not queue.has_deadline, queue.ideal.finish_us))
    while lookahead.idle and (choice := _choose(queues, lookahead)):
        queue, request, route = choice
        queue.requests.remove(request)
        queues = [each for each in queues if each.requests]
        lookahead.take(route)
        yield Dispatch(request, route.first)


def _choose(queues: list[StageQueue], lookahead: Lookahead) -> tuple[StageQueue, Request, Route] | None:
    """`queues` is sorted by priority, the highest first."""
    offers = []
    for rank, queue in enumerate(queues):
        if offer := lookahead.offer(queue):
            request, route, is_risky = offer
            # The lookahead does not protect a request without a deadline, or one that it already counts as late.
            is_first = queue.is_starved and (is_risky or not queue.has_deadline)
            due_us = -math.inf if is_first else request.deadline_us
            offers.append((is_risky and not is_first, due_us, rank, request, route))
    for _, due_us, rank, request, route in sorted(offers):
        queue = queues[rank]
        if due_us == -math.inf:
            return queue, request, route
        if not lookahead.delays(queues[:rank], route) and (
            queue.is_starved or not lookahead.blocks(queue, route)
        ):
            return queue, request, route
    # If every worker is idle, something must start: nothing else would wake the planner.
    if offers and lookahead.is_at_rest:
        _, _, rank, request, route = min(offers, key=lambda offer: offer[2])
        return queues[rank], request, route
    return None
