"""What each operator of a model reads, writes and computes, in any format."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchd.catalog import TensorShape


@dataclass(frozen=True)
class OperatorFacts:
    index: int
    type: str
    name: str
    inputs: list[TensorShape]
    outputs: list[TensorShape]
    macs: int | None
    at_edge: bool = False
    """It reads one of the graph's inputs, or writes one of its outputs."""
    weights: int = 0
    denormal_weights: int = 0

    @property
    def size_bytes(self) -> int:
        return size_bytes(self.inputs + self.outputs)


def size_bytes(tensors: Iterable[TensorShape]) -> int:
    """Strings and handles count as nothing, having no fixed size."""

    def bits(dtype: str) -> int:
        return int(digits[0]) if (digits := re.search(r"\d+", dtype)) else 8 * (dtype == "bool")

    return sum(math.ceil(math.prod(tensor.shape) * bits(tensor.dtype) / 8) for tensor in tensors)


def denormals(values: NDArray[Any]) -> int:
    """Counts them by their bits, since a runtime may have told the CPU to read them as 0."""
    if values.dtype != np.float32:
        return 0
    chunks = np.array_split(values.reshape(-1).view(np.uint32), values.size // 2**20 + 1)
    return sum(int(np.count_nonzero((chunk & 0x7FFFFFFF) - np.uint32(1) < 0x7FFFFF)) for chunk in chunks)


def macs(kind: str, inputs: list[list[int]], output: list[int]) -> int | None:
    """The multiply-accumulates of a TFLite or ONNX operator that consists mainly of them."""
    if len(inputs) < 2 or not (inputs[0] and inputs[1]):
        return None
    first, second, results = inputs[0], inputs[1], math.prod(output)
    if kind in ("CONV_2D", "Conv", "FusedConv", "ConvInteger"):
        return results * math.prod(second[1:])
    if kind == "DEPTHWISE_CONV_2D":
        return results * math.prod(second[1:3])
    if kind == "CONV_3D":
        return results * math.prod(second[:-1])
    if kind == "TRANSPOSE_CONV":
        return math.prod(inputs[2][:3] + second)
    if kind == "ConvTranspose":
        return math.prod(first + second[1:])
    if kind == "FULLY_CONNECTED":
        return results * second[-1]
    if kind in ("BATCH_MATMUL", "MatMul", "FusedMatMul", "MatMulInteger", "Gemm", "FusedGemm"):
        # Whichever way round the first matrix is stored, it holds the output's rows times the shared axis.
        rows = output[-2] if len(first) > 1 and len(second) > 1 and len(output) > 1 else None
        return results * (math.prod(first[-2:]) // rows if rows else first[-1])
    if kind == "UNIDIRECTIONAL_SEQUENCE_LSTM":
        return math.prod(first[:-1]) * sum(math.prod(shape) for shape in inputs[1:9] if len(shape) == 2)
    return None
