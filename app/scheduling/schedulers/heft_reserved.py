"""HEFT, where each dispatch reserves its plan's second step, which other requests then count as a wait."""

from collections.abc import Iterable, Iterator, Sequence

from app.scheduling.protocol import Costs, Dispatch, Plan, Request, Situation
from app.scheduling.schedulers import heft


def schedule(window: Iterable[Request], situation: Situation, costs: Costs) -> Iterator[Dispatch]:
    reserved_us = list(situation.reserved_us)

    def plan_around_others(request: Request, waits_us: Sequence[float]) -> Plan:
        biased_us = [wait + reserved for wait, reserved in zip(waits_us, reserved_us, strict=True)]
        if own := request.reserved:
            biased_us[own.worker] -= costs.expected_us(own)
        return costs.plan(request, biased_us)

    for request, plan in heft.choose(window, situation, costs._replace(plan=plan_around_others)):
        for subgraph, sign in ((request.reserved, -1), (plan.reservation, 1)):
            if subgraph:
                reserved_us[subgraph.worker] += sign * costs.expected_us(subgraph)
        yield Dispatch(request, plan.steps[0], plan.reservation)
