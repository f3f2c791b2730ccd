"""Each request goes whole to its model's worker."""

from collections.abc import Iterable, Iterator

from app.scheduling.protocol import Costs, Dispatch, Request, Situation


def schedule(queue: Iterable[Request], situation: Situation, costs: Costs) -> Iterator[Dispatch]:
    """Dispatches every request at once, into its worker's own queue."""
    for request in queue:
        if subgraph := costs.whole(request.model, request.fixed_worker):
            yield Dispatch(request, subgraph)


def schedule_when_idle(window: Iterable[Request], situation: Situation, costs: Costs) -> Iterator[Dispatch]:
    """Each idle worker gets its oldest request. The rest wait in the scheduler's queue."""
    idle = set(situation.idle)
    for dispatch in schedule(window, situation, costs):
        if not idle:
            return
        if dispatch.subgraph.worker in idle:
            idle.remove(dispatch.subgraph.worker)
            yield dispatch
