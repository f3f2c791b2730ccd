"""Aims at the most requests within their SLO.

The earliest deadline goes first, unless running it now would make a more deserving request late, or would hold
the last worker while cheaper requests arrive and expire. A starved model is the most deserving, then the
cheapest. A request that could not end in time even on idle workers is dropped.
"""

import math
from collections.abc import Hashable, Iterable, Iterator

from app.scheduling.schedulers.outlook import Line, Outlook, Route
from app.scheduling.terms import Costs, Decision, Dispatch, Drop, Request, Situation


def schedule(window: Iterable[Request], situation: Situation, costs: Costs) -> Iterator[Decision]:
    stages: dict[Hashable, list[Request]] = {}
    for request in window:
        stages.setdefault(request.stage, []).append(request)
    outlook, lines = Outlook(situation, costs), []
    for requests in stages.values():
        line = outlook.line(requests)
        while requests and requests[0].deadline_us < situation.now_us + line.ideal.finish_us:
            yield Drop(requests.pop(0), line.ideal.steps)
        lines += [line] if requests else []
    lines.sort(key=lambda line: (not line.is_starved, not line.has_deadline, line.ideal.finish_us))
    while outlook.idle and (choice := _choose(lines, outlook)):
        line, request, route = choice
        line.requests.remove(request)
        lines = [each for each in lines if each.requests]
        outlook.take(route)
        yield Dispatch(request, route.first)


def _choose(lines: list[Line], outlook: Outlook) -> tuple[Line, Request, Route] | None:
    """`lines` has the most deserving first."""
    offers = []
    for rank, line in enumerate(lines):
        if offer := outlook.offer(line):
            request, route, is_risky = offer
            # No look-ahead protects a request that has no deadline, or that it counts as late anyway.
            is_first = line.is_starved and (is_risky or not line.has_deadline)
            offers.append(
                (
                    is_risky and not is_first,
                    -math.inf if is_first else request.deadline_us,
                    rank,
                    request,
                    route,
                )
            )
    for _, due_us, rank, request, route in sorted(offers):
        line = lines[rank]
        if due_us == -math.inf:
            return line, request, route
        if not outlook.delays(lines[:rank], route) and (line.is_starved or not outlook.blocks(line, route)):
            return line, request, route
    # With every worker idle nothing would wake the planner again.
    if offers and outlook.is_at_rest:
        _, _, rank, request, route = min(offers, key=lambda offer: offer[2])
        return lines[rank], request, route
    return None
