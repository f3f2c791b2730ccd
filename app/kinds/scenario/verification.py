"""Checks that a model gives the same outputs through its subgraphs as it does whole."""

import numpy as np

from app.kinds.scenario.blueprint import Blueprint
from app.kinds.scenario.crew import Crew
from app.measure.outputs import Agreement, Tolerance, compare

_TOLERANCE = Tolerance(of_largest=1e-4)
"""A cut changes which operators a runtime fuses, and so the rounding."""
_POISON = 0xA5


def verify(model: Blueprint, crew: Crew) -> Agreement:
    """Runs routes that use every subgraph on every worker, through shared memory as requests do."""
    slot, agreements = crew.free_slots[-1], [Agreement(True, 0)]
    made = {tensor for op in model.flow.operators for tensor in op.outputs}
    for route in model.routes.through_each():
        for port in model.ports.values():  # A tensor that no step writes must not pass on an earlier value.
            crew.arena.view(slot, port).reshape(-1).view(np.uint8).fill(_POISON)
        for subgraph in route:
            crew.run(subgraph, slot)
        agreements += [
            compare(expected, crew.arena.view(slot, model.ports[tensor]), _TOLERANCE)
            for tensor, expected in model.reference.items()
            if tensor in made
        ]
    return Agreement(all(each.agrees for each in agreements), max(each.max_difference for each in agreements))
