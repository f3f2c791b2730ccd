"""Makes the values that go into a model's inputs. Callers speak in real values; quantising happens here."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.errors import InvalidError
from benchd import Fill, InputSpec
from benchd.catalog import TensorInfo

_CHUNK = 65_536
"""Random values are made this many at a time, so that their temporaries stay out of peak memory."""
_WHOLE_RANGES = {"b": (0, 1), "S": (0, 99_999_999)}  # A string gets a number's digits.


def element_type(tensor: TensorInfo) -> np.dtype[Any]:
    try:
        return np.dtype("S8" if tensor.dtype == "string" else tensor.dtype)
    except TypeError:
        raise InvalidError(
            "unsupported_input",
            f"input {tensor.name!r} has the type {tensor.dtype}, which benchd cannot feed; export the model"
            " with a float or integer input",
        ) from None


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
        raise InvalidError("invalid_input", f"{tensor.name!r} is {tensor.dtype}, which holds {wanted}")


def constant(tensor: TensorInfo, shape: Sequence[int], value: float) -> NDArray[Any]:
    if tensor.quantization:
        return np.broadcast_to(quantise(np.array(float(value)), tensor, len(shape)), shape)
    return np.broadcast_to(np.array(value).astype(element_type(tensor)), shape)


def default_range(tensor: TensorInfo) -> tuple[float, float]:
    dtype = element_type(tensor)
    if dtype.kind in "fc":
        return -1, 1
    if tensor.quantization:
        scales, zero_points = _scales(tensor, len(tensor.shape))
        limits = np.iinfo(dtype)
        return float(((limits.min - zero_points) * scales).max()), float(
            ((limits.max - zero_points) * scales).min()
        )
    if dtype.kind in "iu" and dtype.itemsize == 1:
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    return 0, 1  # Wider integers are mostly indices, for which little else is safe.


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


def open_array(path: Path) -> NDArray[Any]:
    """Maps a .npy file. It reads only the header, and never unpickles."""
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except Exception:  # numpy's header parser lets tokeniser and syntax errors through
        raise InvalidError(
            "invalid_input", "the file is not a whole .npy file of plain values; write it with numpy.save"
        ) from None


def check_array(values: NDArray[Any], tensor: TensorInfo) -> None:
    dtype = element_type(tensor)
    kinds = "SU" if dtype.kind == "S" else "fiub" if tensor.quantization or dtype.kind in "fc" else "iub"
    if values.dtype.kind not in kinds:
        raise InvalidError(
            "invalid_input",
            f"the file holds {values.dtype.name} but {tensor.name!r} is {tensor.dtype}; save it in that type",
        )
    if values.size and values.dtype.kind == "f" and np.isnan(values.min()):
        raise InvalidError("invalid_input", "the file holds NaN; replace it with numbers")
    if values.size and dtype.kind in "iub" and not tensor.quantization:
        check_value(int(values.min()), tensor)
        check_value(int(values.max()), tensor)


def from_array(values: NDArray[Any], tensor: TensorInfo) -> NDArray[Any]:
    """An array of the tensor's own type is fed as it is; any other holds real values."""
    dtype = element_type(tensor)
    if dtype.kind == "S" or values.dtype.name == dtype.name:
        return values if dtype.kind == "S" else values.astype(dtype, copy=False)
    if tensor.quantization:
        return quantise(values, tensor, values.ndim)
    return values.astype(dtype)


def synthesise(
    tensor: TensorInfo, shape: Sequence[int], spec: InputSpec, fill: Fill, random: np.random.Generator
) -> NDArray[Any]:
    if spec.value is not None:
        return constant(tensor, shape, spec.value)
    if spec.range or fill == Fill.RANDOM:
        return uniform(tensor, shape, spec.range or default_range(tensor), random)
    return constant(tensor, shape, 1 if fill == Fill.ONES else 0)
