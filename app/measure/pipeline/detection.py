"""Heads in YOLOv5's layout: a box is its centre, its size, its objectness and a score for each class."""

from collections.abc import Callable, Sequence

import numpy as np

from app.measure.pipeline.tensors import Array, TensorFacts
from benchd.pipeline import PostStep

_OBJECTNESS = 4
MAX_CANDIDATES, MAX_DETECTIONS = 1000, 100


def _sigmoid(values: Array) -> Array:
    shares: Array = 0.5 + 0.5 * np.tanh(0.5 * values)
    return shares


def finder(step: PostStep, fused: TensorFacts | None) -> Callable[[Array, TensorFacts], list[Array]]:
    """Returns a function that finds boxes, each as four edges, a score and a class.

    An output that is a grid holds logits. One that is a list of boxes is already decoded.
    """
    threshold, anchors = step.threshold or 0, step.anchors or 1
    # The integer threshold comes from the float arithmetic, so fused and plain keep the same boxes.
    least = {}
    if fused:
        levels = np.arange(fused.limits[0], fused.limits[1] + 1)
        for is_grid, scores in ((True, _sigmoid(fused.real(levels))), (False, fused.real(levels))):
            least[is_grid] = fused.limits[0] + int(np.count_nonzero(scores <= threshold))

    def find(stored: Array, facts: TensorFacts) -> list[Array]:
        is_grid = stored.ndim == 4
        fields = stored.shape[-1] // anchors if is_grid else stored.shape[-1]
        if fused:
            boxes = stored.reshape(-1, fields)
            kept = np.flatnonzero(boxes[:, _OBJECTNESS] >= least[is_grid])
            rows = facts.real(boxes[kept])
        else:
            boxes = facts.real(stored).reshape(-1, fields)
            objectness = boxes[:, _OBJECTNESS]
            kept = np.flatnonzero((_sigmoid(objectness) if is_grid else objectness) > threshold)
            rows = boxes[kept]
        rows = _sigmoid(rows) if is_grid else rows
        centres, sizes = rows[:, :2], rows[:, 2:4]
        if is_grid:
            y, x, anchor = np.unravel_index(kept, (*stored.shape[1:3], anchors))
            cells = np.array(stored.shape[2:0:-1])
            centres = (2 * centres - 0.5 + np.stack([x, y], 1)) / cells
            sizes = (2 * sizes) ** 2 * (1 + anchor[:, None]) / cells
        scores = rows[:, _OBJECTNESS] * rows[:, _OBJECTNESS + 1 :].max(1, initial=0)
        classes = rows[:, _OBJECTNESS + 1 :].argmax(1)
        found = np.column_stack([centres - sizes / 2, centres + sizes / 2, scores, classes])
        return [found[scores > threshold]]

    return find


def suppress(heads: Sequence[Array], iou: float) -> Array:
    """Greedy non-maximum suppression within each class."""
    boxes = np.concatenate(heads)
    boxes = boxes[np.argsort(-boxes[:, 4], kind="stable")[:MAX_CANDIDATES]]
    kept: list[Array] = []
    while len(boxes) and len(kept) < MAX_DETECTIONS:
        best, boxes = boxes[0], boxes[1:]
        kept.append(best)
        shared = (np.minimum(boxes[:, 2:4], best[2:4]) - np.maximum(boxes[:, :2], best[:2])).clip(0).prod(1)
        union = (boxes[:, 2:4] - boxes[:, :2]).prod(1) + (best[2:4] - best[:2]).prod() - shared
        boxes = boxes[(shared <= iou * union) | (boxes[:, 5] != best[5])]
    return np.array(kept).reshape(-1, 6)
