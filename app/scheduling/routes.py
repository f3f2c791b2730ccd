"""The routes through one model's subgraphs, and the search for the one that finishes first."""

from collections.abc import Callable, Sequence

from app.scheduling.partition import Partition
from app.scheduling.protocol import Plan, Request, Subgraph

Transfer = Callable[[int, int, int], float]
"""Microseconds to move tensors from one worker to another: (source, destination, bytes)."""
_Way = tuple[float, int, int, tuple[Subgraph, ...]]
"""Its finish time, two keys that break ties, and its steps. The least is the best."""


class Routes:
    """A state is the set of units that have run."""

    def __init__(
        self,
        partition: Partition,
        subgraphs: Sequence[Subgraph],
        live_bytes: Callable[[int], int],
        in_order: bool,
    ) -> None:
        """`in_order` runs units by their numbers; otherwise any subgraph may follow those that it needs."""
        self.subgraphs = subgraphs
        self.end = partition.everything
        self._in_order = in_order
        needs = {
            subgraph: (subgraph.units & -subgraph.units) - 1
            if in_order
            else partition.needed_by(subgraph.units)
            for subgraph in subgraphs
        }
        moves: dict[int, list[Subgraph]] = {}
        pending = [0]
        while pending:
            if (state := pending.pop()) not in moves:
                moves[state] = [s for s in subgraphs if not s.units & state and not needs[s] & ~state]
                pending += [state | subgraph.units for subgraph in moves[state]]
        self.moves: dict[int, list[Subgraph]] = {}
        """For each state that can reach the end, the next subgraphs that keep the end reachable."""
        for state in sorted(moves, reverse=True):
            onward = [s for s in moves[state] if state | s.units == self.end or state | s.units in self.moves]
            if onward:
                self.moves[state] = onward
        self._states = sorted(self.moves)
        self._live_bytes = {state: live_bytes(state) for state in self._states}
        self._moves_by_worker: dict[int, dict[int, list[Subgraph]]] = {state: {} for state in self._states}
        for state, onward in self.moves.items():
            for subgraph in onward:
                self._moves_by_worker[state].setdefault(subgraph.worker, []).append(subgraph)

    def plan(
        self, request: Request, waits_us: Sequence[float], expected_us: Sequence[float], transfer_us: Transfer
    ) -> Plan:
        """Returns the plan that finishes first.

        Ties are broken as in Band: the shortest last step wins (out of order: the first step with the lowest
        units), and then the last worker.
        """
        best: dict[int, dict[int, _Way]] = {state: {} for state in (*self._states, self.end)}
        best[request.done][request.last_worker] = 0.0, 0, 0, ()
        for state in self._states:
            if not (arrivals := best[state]):
                continue
            size = self._live_bytes[state]
            for worker, subgraphs in self._moves_by_worker[state].items():
                ready_us, _, _, before = min(
                    (finish + (transfer_us(source, worker, size) if state else 0), first, second, steps)
                    for source, (finish, first, second, steps) in arrivals.items()
                )
                start_us = max(ready_us, waits_us[worker])
                for subgraph in subgraphs:
                    finish, rivals = start_us + expected_us[subgraph.id], best[state | subgraph.units]
                    # Most ways lose on time alone, and are never built.
                    if (rival := rivals.get(worker)) is None or finish <= rival[0]:
                        steps = (*before, subgraph)
                        way = finish, -state if self._in_order else steps[0].units, -subgraph.id, steps
                        if rival is None or way < rival:
                            rivals[worker] = way
        finish, _, _, steps = min(best[self.end].values())
        return Plan(finish, steps, steps[1] if self._in_order and len(steps) > 1 else None)

    def live_bytes(self, done: int) -> int:
        """The size of the tensors that the remaining units read."""
        return self._live_bytes[done]

    def through_each(self) -> list[tuple[Subgraph, ...]]:
        """Complete routes that between them use every subgraph that a request can reach."""
        before: dict[int, tuple[Subgraph, ...]] = {0: ()}
        routes: list[tuple[Subgraph, ...]] = []
        covered: set[Subgraph] = set()
        for state in self._states:
            for subgraph in self.moves[state]:
                route, reached = (*before[state], subgraph), state | subgraph.units
                before.setdefault(reached, route)
                if subgraph not in covered:
                    while reached != self.end:
                        route += (min(self.moves[reached], key=lambda step: (step in covered, -step.units)),)
                        reached |= route[-1].units
                    routes.append(route)
                    covered.update(route)
        return routes
