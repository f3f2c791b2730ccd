"""Postprocesses one output in each step. It works on the quantised integers where that gives the same result."""

from collections.abc import Callable

import numpy as np

from app.measure.pipeline import detection
from app.measure.pipeline.plan import OutputPlan
from app.measure.pipeline.tensors import Array, TensorFacts
from benchd.pipeline import After

Finish = Callable[[Array, TensorFacts], list[Array]]


def softmax(values: Array, axis: int) -> Array:
    powers = np.exp(values - values.max(axis, keepdims=True))
    shares: Array = powers / powers.sum(axis, keepdims=True)
    return shares


def top_k(values: Array, k: int, axis: int) -> Array:
    """The indices of the k largest values, the largest first. Equal values keep their order in every dtype."""

    def falling(row: Array) -> Array:
        return np.argsort(-row if row.dtype.kind == "f" else ~row, axis if row is values else 0, "stable")

    if values.size != values.shape[axis] or k >= values.size:
        return np.take(falling(values), range(min(k, values.shape[axis])), axis)
    flat = values.ravel()
    candidates = np.flatnonzero(~(flat < np.partition(flat, -k)[-k]))
    shape = [k if extent > 1 else 1 for extent in values.shape]
    best: Array = candidates[falling(flat[candidates])[:k]].reshape(shape)
    return best


def finisher(plan: OutputPlan, fuses: bool) -> Finish:
    steps, fuses = plan.steps, fuses and plan.can_fuse
    if step := steps.get(After.DETECT):
        return detection.finder(step, TensorFacts.of(plan.tensor, plan.tensor.shape) if fuses else None)
    axis = next((each.axis for each in steps.values() if each.axis is not None), -1)

    def real(stored: Array, facts: TensorFacts) -> Array:
        return softmax(facts.real(stored), axis) if After.SOFTMAX in steps else facts.real(stored)

    if After.ARGMAX in steps:
        return lambda stored, facts: [(stored if fuses else real(stored, facts)).argmax(axis)]
    if step := steps.get(After.TOP_K):
        k = step.k or 1

        def best(stored: Array, facts: TensorFacts) -> list[Array]:
            indices = top_k(values := stored if fuses else real(stored, facts), k, axis)
            scores = np.take_along_axis(values, indices, axis)
            return [indices, facts.real(scores) if fuses else scores]

        return best
    return lambda stored, facts: [real(stored, facts)]
