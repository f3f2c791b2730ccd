"""Makes the values that go into a model's inputs. Callers give real values, which are quantised here."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.errors import InvalidError
from app.models.dataflow import PLAIN_TYPES
from benchd import Fill, InputSpec
from benchd.catalog import TensorInfo
from benchd.fields import quote

_CHUNK = 65_536
"""Random values are made this many at a time, so that their temporaries stay out of peak memory."""
_WHOLE_RANGES = {"b": (0, 1), "S": (0, 99_999_999)}  # A string gets a number's digits.


def invalid_input(message: str) -> InvalidError:
    return InvalidError("invalid_input", message)


def element_type(tensor: TensorInfo) -> np.dtype[Any]:
    if tensor.dtype not in {*PLAIN_TYPES, "string"}:
        raise InvalidError(
            "unsupported_input",
            f"input {tensor.name!r} has the type {tensor.dtype}, which benchd cannot feed; export the model"
            " with a float or integer input",
        )
    return np.dtype("S8" if tensor.dtype == "string" else tensor.dtype)


def _scales(tensor: TensorInfo, rank: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Scales and zero points, shaped to broadcast against the tensor."""
    assert tensor.quantization
    shape = [-1 if axis == tensor.quantization.axis else 1 for axis in range(rank)]
    scales, zero_points = (
        np.array(values, np.float64).reshape(shape if len(values) > 1 else ())
        for values in (tensor.quantization.scales, tensor.quantization.zero_points)
    )
    return scales, zero_points


def quantise(real: NDArray[Any], tensor: TensorInfo, rank: int) -> NDArray[Any]:
    """Rounds halves away from zero and saturates, as TFLite's QUANTIZE does."""
    scales, zero_points = _scales(tensor, rank)
    steps = real / scales
    limits = np.iinfo(element_type(tensor))
    stored = np.clip(np.trunc(steps + np.copysign(0.5, steps)) + zero_points, limits.min, limits.max)
    return np.asarray(stored, element_type(tensor))


def dequantise(stored: NDArray[Any], tensor: TensorInfo) -> NDArray[Any]:
    """The real values. A tensor that is not quantised holds them already."""
    if not tensor.quantization or stored.dtype.kind not in "iu":
        return stored
    scales, zero_points = _scales(tensor, stored.ndim)
    return np.asarray((stored - zero_points) * scales)


def check_value(value: float, tensor: TensorInfo) -> None:
    """Refuses a number that the tensor would hold as a different one. Quantised tensors saturate."""
    dtype = element_type(tensor)
    if dtype.kind in "iubS" and not tensor.quantization:
        low, high = _WHOLE_RANGES.get(dtype.kind) or (np.iinfo(dtype).min, np.iinfo(dtype).max)
        fits, wanted = value == int(value) and low <= value <= high, f"whole numbers from {low} to {high}"
    else:
        largest = float(np.finfo(dtype if dtype.kind == "f" else np.float32).max)
        fits, wanted = abs(value) <= largest, f"numbers up to {largest:.6g} in size"
    if not fits:
        raise invalid_input(f"{tensor.name!r} is {tensor.dtype}, which holds {wanted}")


def check_spec(spec: InputSpec, tensor: TensorInfo) -> None:
    for number in (
        *(spec.range or ()),
        *(spec.pixel_range or ()),
        *([] if spec.value is None else [spec.value]),
    ):
        check_value(number, tensor)
    if spec.text is not None and tensor.dtype != "string":
        raise invalid_input(f"`text` is for strings, but {tensor.name!r} is {tensor.dtype}; use `value`")


def constant(tensor: TensorInfo, shape: Sequence[int], value: float) -> NDArray[Any]:
    if tensor.quantization:
        return np.broadcast_to(quantise(np.array(float(value)), tensor, len(shape)), shape)
    return np.broadcast_to(np.array(value).astype(element_type(tensor)), shape)


def held(tensor: TensorInfo) -> tuple[float, float]:
    """The range of real values that the tensor can hold. For a float, the range in which integers are exact."""
    dtype = element_type(tensor)
    if dtype.kind in "fc":
        return -(exact := 2 ** (np.finfo(dtype).nmant + 1)), exact
    if dtype.kind in _WHOLE_RANGES:
        return _WHOLE_RANGES[dtype.kind]
    limits = np.iinfo(dtype)
    if not tensor.quantization:
        return limits.min, limits.max
    scales, zero_points = _scales(tensor, len(tensor.shape))
    return float(((limits.min - zero_points) * scales).max()), float(
        ((limits.max - zero_points) * scales).min()
    )


def _usual_range(tensor: TensorInfo) -> tuple[float, float]:
    dtype = element_type(tensor)
    if dtype.kind in "fc":
        return -1, 1
    # Wider integers are often counts and sizes, for which little else is safe.
    return held(tensor) if tensor.quantization or dtype.itemsize == 1 or dtype.kind == "S" else (0, 1)


def fill_range(tensor: TensorInfo, fill: Fill) -> tuple[float, float]:
    """What a fill means for this tensor, kept within what the graph accepts."""
    low, high = {Fill.ZEROS: (0, 0), Fill.ONES: (1, 1)}.get(fill) or _usual_range(tensor)
    if not (valid := tensor.valid_range):
        return low, high
    least, most = held(tensor)
    if fill == Fill.RANDOM and valid.high is not None:
        low, high = least, most
    least, most = max(least, valid.low), min(most, math.inf if valid.high is None else valid.high)
    return min(max(low, least), most), min(max(high, least), most)


def uniform(
    tensor: TensorInfo, shape: Sequence[int], bounds: tuple[float, float], random: np.random.Generator
) -> NDArray[Any]:
    dtype = element_type(tensor)
    values = np.empty(shape, dtype)
    per_channel = tensor.quantization and len(tensor.quantization.scales) > 1
    pieces = (
        [values] if per_channel else np.array_split(values.reshape(-1), math.ceil(values.size / _CHUNK) or 1)
    )
    for piece in pieces:
        if tensor.quantization:
            piece[...] = quantise(random.uniform(*bounds, piece.shape), tensor, len(shape))
        elif dtype.kind in "fc":
            piece[...] = random.uniform(*bounds, piece.shape)
        else:
            drawn = np.uint64 if dtype.kind == "u" else np.int64
            piece[...] = random.integers(int(bounds[0]), int(bounds[1]), piece.shape, drawn, endpoint=True)
    return values


def check_array(values: NDArray[Any], tensor: TensorInfo) -> None:
    dtype = element_type(tensor)
    kinds = "SU" if dtype.kind == "S" else "fiub" if tensor.quantization or dtype.kind in "fc" else "iub"
    if values.dtype.kind not in kinds:
        raise invalid_input(
            f"the file holds {values.dtype.name} but {tensor.name!r} is {tensor.dtype}; save it in that type"
        )
    if values.size and values.dtype.kind == "f" and np.isnan(values.min()):
        raise invalid_input("the file holds NaN; replace it with numbers")
    if values.size and dtype.kind in "iub" and not tensor.quantization:
        check_value(int(values.min()), tensor)
        check_value(int(values.max()), tensor)
    elif values.size and dtype.kind == "f" and values.dtype != dtype:  # Infinities are meant, as in a mask.
        check_value(float(np.abs(values.astype(float)).max(initial=0, where=np.isfinite(values))), tensor)


def check_taken(values: NDArray[Any], tensor: TensorInfo) -> None:
    """Refuses an array that the runtime could not have taken. A Python list arrives as int64 or float64."""
    if tensor.dtype != "string" and values.dtype.name not in (tensor.dtype, "float64", "int64"):
        raise invalid_input(f"they are {values.dtype.name}, and {tensor.name!r} is {tensor.dtype}")
    if values.dtype.kind != "f" or values.dtype.name != tensor.dtype:  # NaN that has run is replayed too.
        check_array(values, tensor)


def saturated_share(values: NDArray[Any], tensor: TensorInfo) -> float:
    """The share of the values that lie more than one step outside a quantised tensor's range."""
    if not (tensor.quantization and values.size):
        return 0
    (low, high), step = held(tensor), max(tensor.quantization.scales)
    return np.count_nonzero((values < low - step) | (values > high + step)) / values.size


def from_array(values: NDArray[Any], tensor: TensorInfo) -> NDArray[Any]:
    """An array of the tensor's own type is fed as it is; any other holds real values."""
    dtype = element_type(tensor)
    if dtype.kind == "S" or values.dtype.name == dtype.name:
        return values if dtype.kind == "S" else values.astype(dtype, copy=False)
    if tensor.quantization:
        return quantise(values, tensor, values.ndim)
    return values.astype(dtype)


def _bounds(tensor: TensorInfo, spec: InputSpec, fill: Fill) -> tuple[float, float]:
    return (spec.value, spec.value) if spec.value is not None else spec.range or fill_range(tensor, fill)


def synthesise(
    tensor: TensorInfo, shape: Sequence[int], spec: InputSpec, fill: Fill, random: np.random.Generator
) -> NDArray[Any]:
    if spec.text is not None:
        return np.broadcast_to(np.array(spec.text.encode(errors="replace")), shape)
    low, high = _bounds(tensor, spec, fill)
    return constant(tensor, shape, low) if low == high else uniform(tensor, shape, (low, high), random)


def describe(tensor: TensorInfo, spec: InputSpec, fill: Fill) -> str:
    """What `synthesise` makes, and why."""
    if spec.text is not None:
        return f"all {quote(spec.text)}"
    low, high = (
        f"{bound:.6g}" if isinstance(bound, float) else str(bound) for bound in _bounds(tensor, spec, fill)
    )
    words = f"all {low}" if low == high else f"random from {low} to {high}"
    if tensor.dtype == "string":
        words += ", as digits"
    if tensor.quantization:
        words += (
            f", stored as {constant(tensor, [], float(low)).item()}"
            if low == high and len(tensor.quantization.scales) == 1
            else ", quantised"
        )
    return f"{words}, as {tensor.valid_range.reason}" if tensor.valid_range and not spec.sources else words
