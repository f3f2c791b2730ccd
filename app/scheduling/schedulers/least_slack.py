"""The request with the least time to spare goes first, and one that cannot meet its SLO is dropped."""

from collections.abc import Hashable, Iterable, Iterator

from app.scheduling.protocol import Costs, Decision, Dispatch, Drop, Plan, Request, Situation


def schedule(window: Iterable[Request], situation: Situation, costs: Costs) -> Iterator[Decision]:
    idle, waits_us = set(situation.idle), list(situation.waits_us)
    plans: dict[Hashable, Plan] = {}

    def best(request: Request) -> Plan:
        if (stage := request.stage) not in plans:
            plans[stage] = costs.plan(request, waits_us)
        return plans[stage]

    def slack_us(request: Request) -> float:
        return request.deadline_us - situation.now_us - best(request).finish_us

    for request in sorted(window, key=slack_us) if idle else ():
        steps = best(request).steps
        if slack_us(request) < 0:
            yield Drop(request, steps)
        elif steps[0].worker in idle:
            idle.remove(steps[0].worker)
            waits_us[steps[0].worker] += costs.expected_us(steps[0])
            plans.clear()
            yield Dispatch(request, steps[0])
