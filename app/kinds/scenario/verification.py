"""Checks that a model gives the same outputs through its subgraphs as it does whole."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.kinds.scenario.blueprint import Blueprint
from app.kinds.scenario.crew import Crew

FLOAT_TOLERANCE = 1e-4
"""Of an output's largest magnitude. A cut changes which operators a runtime fuses, and so the rounding."""
_POISON = 0xA5


class Verdict(NamedTuple):
    agrees: bool
    max_difference: float


def compare(expected: NDArray[Any], actual: NDArray[Any]) -> Verdict:
    if expected.tobytes() == actual.tobytes():
        return Verdict(True, 0)
    wide = np.result_type(expected, np.float64)
    with np.errstate(invalid="ignore"):
        differences = np.abs(expected.astype(wide) - actual.astype(wide))
    alike = (expected == actual) | ((expected != expected) & (actual != actual))
    # A NaN or an infinity on one side only counts as the largest difference that JSON can hold.
    largest = float(np.nan_to_num(np.where(alike, 0, differences), nan=np.finfo(float).max).max())
    scale = (
        float(np.abs(expected[np.isfinite(expected)]).max(initial=0)) if expected.dtype.kind in "fc" else 0
    )
    return Verdict(largest <= FLOAT_TOLERANCE * scale, largest)


def verify(model: Blueprint, crew: Crew) -> Verdict:
    """Runs routes that use every subgraph on every worker, through shared memory as requests do."""
    slot, verdicts = crew.free_slots[-1], [Verdict(True, 0)]
    made = {tensor for op in model.flow.operators for tensor in op.outputs}
    for route in model.routes.through_each():
        for port in model.ports.values():  # A tensor that no step writes must not pass on an earlier value.
            crew.arena.view(slot, port).reshape(-1).view(np.uint8).fill(_POISON)
        for subgraph in route:
            crew.run(subgraph, slot)
        verdicts += [
            compare(expected, crew.arena.view(slot, model.ports[tensor]))
            for tensor, expected in model.reference.items()
            if tensor in made
        ]
    return Verdict(all(each.agrees for each in verdicts), max(each.max_difference for each in verdicts))
