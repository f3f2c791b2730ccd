"""Gives every input a shape, from what the job says and what the model stores."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from app.errors import InvalidError
from app.wording import listing
from benchd import Notice
from benchd.catalog import TensorInfo
from benchd.fields import quote, suggest


class Sized(NamedTuple):
    shape: list[int]
    unset: list[int]
    """The dynamic axes that the job left alone, but for a batch of one, which is what most users mean."""


def _extent(name: str, known: Mapping[str, int]) -> int:
    """A language model starts with an empty cache, and its mask covers the cache and the new tokens."""
    if name in known:
        return known[name]
    if "+" in name:
        return sum(_extent(term.strip(), known) for term in name.split("+"))
    if name.startswith("total_"):
        return sum(_extent(name.replace("total_", prefix, 1), known) for prefix in ("past_", ""))
    if re.fullmatch("[0-9]{1,9}", name):
        return int(name)
    return 0 if name.startswith("past_") else 1


def _terms(name: str) -> list[str]:
    return [term.strip() for term in name.split("+")] if "+" in name else [name, name.removeprefix("total_")]


def sized(
    tensors: Sequence[TensorInfo], shapes: Mapping[int, list[int]], dimensions: Mapping[str, int]
) -> list[Sized]:
    """A shape given for one input also sets its symbolic dimensions in the others."""
    names = dict.fromkeys(name for tensor in tensors for name in tensor.dimension_names if name)
    settable = {*names, *(term for each in names for term in _terms(each))}
    for unknown in dimensions.keys() - settable:
        fix = suggest(unknown, names) if names else "it has none, so give shapes under `inputs`"
        raise InvalidError(
            "unknown_dimension", f"dimensions: the model has no dimension {quote(unknown)}; {fix}"
        )
    known = dict(dimensions)
    for position, shape in shapes.items():
        tensor = tensors[position]
        for name, extent in zip(tensor.dimension_names, shape, strict=False):
            # Exporters give unrelated axes one name, so two inputs may differ in it. The job may not.
            if name and dimensions.get(name, extent) != extent:
                raise InvalidError(
                    "invalid_shape",
                    f"dimensions: {name} is {dimensions[name]}, but {extent} in the shape or file of {tensor.name!r};"
                    " keep one of the two",
                )
            if name:
                known.setdefault(name, extent)
    return [
        Sized(shapes[at], []) if at in shapes else _left_alone(tensor, known)
        for at, tensor in enumerate(tensors)
    ]


def _left_alone(tensor: TensorInfo, known: Mapping[str, int]) -> Sized:
    shape, unset = list(tensor.shape), []
    batches = [axis for axis, name in enumerate(tensor.dimension_names) if "batch" in (name or "").lower()]
    for axis, declared in enumerate(tensor.shape_signature[: len(shape)]):
        name = (tensor.dimension_names[axis] or "") if tensor.dimension_names else ""
        if name:
            shape[axis] = _extent(name, known)
        is_batch = axis in batches or (axis == 0 and not batches and len(shape) > 1 and "seq" not in name)
        if declared == -1 and not is_batch and not known.keys() & {name, *_terms(name)}:
            unset.append(axis)
    return Sized(shape, unset if shape or not tensor.shape_signature else [0])  # Else even its rank is open.


def declared(tensor: TensorInfo) -> str:
    names = tensor.dimension_names or [None] * len(tensor.shape_signature)
    extents = (name or str(extent) for name, extent in zip(names, tensor.shape_signature, strict=True))
    return f"[{', '.join(extents)}]"


def unsized_inputs(tensors: Sequence[TensorInfo], sizes: Sequence[Sized] | None = None) -> list[Notice]:
    pairs = [pair for pair in zip(tensors, sizes or sized(tensors, {}, {}), strict=True) if pair[1].unset]
    if not pairs:
        return []
    inputs = listing([f"{tensor.name!r} {declared(tensor)} runs as {size.shape}" for tensor, size in pairs])
    named = any(
        tensor.dimension_names[axis]
        for tensor, size in pairs
        if tensor.dimension_names
        for axis in size.unset
    )
    fix = "set `dimensions`, or a shape under `inputs`," if named else "set its shape under `inputs`"
    return [
        Notice(
            code="dynamic_shape",
            message=f"the dynamic input {inputs}; {fix} to measure the size that you ship",
        )
    ]
