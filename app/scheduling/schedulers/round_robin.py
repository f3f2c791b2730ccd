"""Each idle worker, in ascending order, takes the oldest request that it can run."""

from collections.abc import Iterable, Iterator, Sequence

from app.scheduling.protocol import Costs, Dispatch, Request, Situation


def schedule(queue: Iterable[Request], situation: Situation, costs: Costs) -> Iterator[Dispatch]:
    idle = list(situation.idle)
    for request in queue:
        if not idle:
            return
        for worker in idle:
            if subgraph := costs.whole(request.model, worker):
                idle.remove(worker)
                yield Dispatch(request, subgraph)
                break


def predetermined(
    queue: Iterable[Request], window: int | None, workers: Sequence[int], costs: Costs
) -> Iterable[Request]:
    return queue
