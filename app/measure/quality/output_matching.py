"""Finds the reference's output for each of the checked model's. Converters rename and reorder them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.measure.quality.layouts import Layout, meanings, mutual, names, squeezed, value_kind
from benchd.catalog import TensorInfo

_RELATED = 0.5
"""Outputs of one shape and with no telling names are paired by their values, from this correlation on."""
_MARGIN = 0.1
"""No other pairing may come this close, unless it is much further from a perfect one."""
_TIMES_FURTHER, _ROUNDING = 10, 1e-6


class Output(NamedTuple):
    tensor: TensorInfo
    values: NDArray[Any]
    """Real values."""


class Partner(NamedTuple):
    position: int
    layout: Layout


def fits(one: Output, other: Output, layout: Layout) -> bool:
    kinds = {value_kind(one.tensor), value_kind(other.tensor)}
    return (
        (len(kinds) == 1 or kinds == {"real", "whole"})
        and layout in Layout.possible(one.values.shape)
        and squeezed(layout.shape(one.values.shape)) == squeezed(other.values.shape)
    )


def match(ours: Sequence[Output], theirs: Sequence[Output], *, moves_channels: bool) -> dict[int, Partner]:
    """By their names, then by their shapes, then by their values. `moves_channels`: the inputs differ in layout."""
    pairs: dict[int, int] = {}

    def layouts(at: int, other: int) -> list[Layout]:
        return [layout for layout in Layout if fits(ours[at], theirs[other], layout)]

    def layout_of(at: int, other: int) -> Layout:
        options = layouts(at, other) or [Layout.SAME]
        if len(options) == 1 or not moves_channels:
            return options[0]
        return max(options, key=lambda layout: _correlation(layout.of(ours[at].values), theirs[other].values))

    def options(is_alike: Callable[[int, int], object]) -> dict[int, list[int]]:
        free = [other for other in range(len(theirs)) if other not in pairs.values()]
        return {
            at: [other for other in free if is_alike(at, other)] for at in range(len(ours)) if at not in pairs
        }

    pairs |= mutual(options(lambda at, other: meanings(ours[at].tensor) & meanings(theirs[other].tensor)))
    shares_names = bool(pairs)

    def may_be(at: int, other: int) -> bool:
        is_another = shares_names and meanings(ours[at].tensor) and meanings(theirs[other].tensor)
        return not is_another and bool(layouts(at, other))

    pairs |= mutual(options(may_be))
    scores = {
        (at, other): _correlation(layout_of(at, other).of(ours[at].values), theirs[other].values)
        for at, others in options(may_be).items()
        for other in others
    }

    def stands_out(at: int, other: int) -> bool:
        rivals = (score for key, score in scores.items() if (key[0] == at) != (key[1] == other))
        own = scores.get((at, other), 0)
        margin = min(_MARGIN, _TIMES_FURTHER * (1 - own) + _ROUNDING)
        return own >= _RELATED and own - margin > max(rivals, default=0)

    pairs |= mutual(options(stands_out))
    pairs |= mutual(options(lambda at, other: names(ours[at].tensor) & names(theirs[other].tensor)))
    return {at: Partner(other, layout_of(at, other)) for at, other in pairs.items()}


def _correlation(one: NDArray[Any], other: NDArray[Any]) -> float:
    if one.size < 2 or one.dtype.kind != "f" or other.dtype.kind != "f":
        return 0
    with np.errstate(all="ignore"):
        return float(np.nan_to_num(np.corrcoef(one.ravel(), other.ravel())[0, 1]))
