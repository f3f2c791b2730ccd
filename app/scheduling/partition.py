"""Divides a model among workers that each support some of its operators.

A *unit* is a group of operators that the same workers support. Sets of units are bit masks.
"""

from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass

from app.errors import RunError
from app.models.dataflow import Dataflow, Frontier, Operator
from benchd.scenario import Preparation

MAX_UNITS = 64


def members(mask: int) -> list[int]:
    return [unit for unit in range(mask.bit_length()) if mask >> unit & 1]


@dataclass(frozen=True)
class Partition:
    units: Sequence[frozenset[int]]
    """Each unit's operators."""
    needs: Sequence[int]
    """For each unit, the earlier units whose tensors it reads."""
    placements: Sequence[tuple[int, int]]
    """Each subgraph to make, as (worker, units)."""

    @property
    def everything(self) -> int:
        return (1 << len(self.units)) - 1

    def operators(self, mask: int) -> frozenset[int]:
        return frozenset().union(*(self.units[unit] for unit in members(mask)))

    def needed_by(self, mask: int) -> int:
        needed = 0
        for unit in members(mask):
            needed |= self.needs[unit]
        return needed & ~mask


def _alternate(flow: Dataflow, supported: Set[int]) -> list[list[int]]:
    """Splits a graph into segments: all ready nodes that a worker supports, then all that it does not, and so on."""
    frontier, segments = Frontier(flow), []
    unsupported = {op.index for op in flow.operators} - supported
    while frontier.first() is not None:
        segments += [frontier.take(supported), frontier.take(unsupported)]
    return [segment for segment in segments if segment]


def _worth_sending(flow: Dataflow, supported: Set[int], minimum: int) -> set[int]:
    segments = _alternate(flow, supported)
    return {index for ops in segments if ops[0] in supported and len(ops) >= minimum for index in ops}


def partition(
    flow: Dataflow,
    cpus: Sequence[int],
    others: Mapping[int, Set[int]],
    preparation: Preparation,
    minimum: int,
) -> Partition:
    """`cpus` are the workers that run everything; `others` gives the operators that each other one runs."""
    if preparation == Preparation.NO_FALLBACK_SUBGRAPH or not flow.operators:
        whole = frozenset(op.index for op in flow.operators)
        return Partition([whole], [0], [(worker, 1) for worker in sorted([*cpus, *others])])
    least = minimum if cpus else 1  # Without a CPU worker, small segments must run on a device too.
    usable = {worker: _worth_sending(flow, supported, least) for worker, supported in others.items()}
    takers = {
        op.index: sorted([*cpus, *(w for w in usable if op.index in usable[w])]) for op in flow.operators
    }
    if stranded := next((op for op in flow.operators if not takers[op.index]), None):
        raise RunError(
            "unsupported_operator",
            f"no worker supports operator {stranded.index} ({stranded.type}); add a CPU worker",
        )

    frontier, units = Frontier(flow), []
    while (first := frontier.first()) is not None:
        alike = {index for index, workers in takers.items() if workers == takers[first]}
        units.append(frozenset(frontier.take(alike)))
        if len(units) > MAX_UNITS:
            raise RunError(
                "too_many_subgraphs",
                f"it falls into more than {MAX_UNITS} units; raise `minimum_subgraph_size`",
            )
    nodes = tuple(Operator(index, "unit", *flow.boundary(unit)) for index, unit in enumerate(units))
    needs = [_mask(a.index for a in nodes if set(a.outputs) & set(b.inputs)) for b in nodes]

    placements: set[tuple[int, int]] = set()
    for worker in (*cpus, *others):
        own = {index for index, unit in enumerate(units) if worker in takers[min(unit)]}
        if preparation == Preparation.FALLBACK_PER_WORKER:
            for segment in _alternate(Dataflow(nodes, flow.inputs, flow.outputs), own):
                runners = [worker] if segment[0] in own else cpus
                placements.update((runner, _mask(segment)) for runner in runners)
        elif preparation == Preparation.MERGE_UNIT_SUBGRAPH:
            placements.update((worker, mask) for mask in _merged(nodes, own))
        else:
            placements.update((worker, 1 << index) for index in own)
    return Partition(units, needs, sorted(placements))


def _mask(units: Iterable[int]) -> int:
    return sum(1 << unit for unit in units)


def _merged(nodes: Sequence[Operator], own: Set[int]) -> list[int]:
    """Returns each unit and each mergeable run of units.

    Two neighbouring runs merge if the first makes every tensor that the second reads.
    """
    runs: dict[tuple[int, int], tuple[set[int], set[int]]] = {}  # [start, stop) -> what it reads and makes
    for length in range(1, len(nodes) + 1):
        for start in range(len(nodes) - length + 1):
            stop = start + length
            halves = ((runs.get((start, cut)), runs.get((cut, stop))) for cut in range(start + 1, stop))
            if start in own if length == 1 else any(a and b and b[0] <= a[1] for a, b in halves):
                made = {tensor for node in nodes[start:stop] for tensor in node.outputs}
                read = {tensor for node in nodes[start:stop] for tensor in node.inputs}
                runs[start, stop] = read - made, made
    return [_mask(range(start, stop)) for start, stop in runs]
