"""The features of the nodes that ONNX Runtime has made of a model."""

import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any

import onnx

from app.models.features import PECULIAR, UNSIZED, Features
from app.models.loops import Variant, broadcast, common_run, reduction, transposition
from app.models.operators import OperatorFacts, size_bytes
from benchd.catalog import TensorShape

_BLOCKED = "com.microsoft.nchwc"
"""Its kernels keep the channels in blocks as wide as the CPU's vectors."""
_SAME_KERNEL = {"FusedConv": "Conv", "FusedGemm": "Gemm", "FusedMatMul": "MatMul"}
_CONVOLUTIONS = {"Conv": 1, "ConvInteger": 1, "QLinearConv": 3}
_PRODUCTS = {
    **dict.fromkeys(("MatMul", "Gemm", "MatMulInteger", "MatMulIntegerToFloat", "DynamicQuantizeMatMul"), 1),
    **dict.fromkeys(("QLinearMatMul", "QGemm"), 3),
    "MatMulNBits": 1,
}
_RECURRENT = dict.fromkeys(("LSTM", "GRU", "RNN", "DynamicQuantizeLSTM"), 1)
_WEIGHTS_AT = _CONVOLUTIONS | _PRODUCTS | _RECURRENT | {"ConvTranspose": 1, "Attention": 1, "QAttention": 1}
_CHANGES_TYPE = {"Cast", "QuantizeLinear", "DequantizeLinear"}
_BINARY = {"Add", "Sub", "Mul", "Div", "Max", "Min", "Sum", "PRelu"}
_COPIES_RUNS = {"Concat", "Pad", "Slice", "Split", "Tile", "Expand", "Gather"}
_SOFTMAX_ON_ONE_AXIS = 13
"""From this opset on, the kernel moves its axis to the end and back. Before, it takes all later axes too."""
_HIDES_ITS_WORK = {
    *_RECURRENT,
    "Attention",
    "Einsum",
    "DFT",
    "STFT",
    "NonMaxSuppression",
    "TopK",
    "RoiAlign",
    "Unique",
    "Det",
    "DeformConv",
    "GridSample",
    "LRN",
}
"""Standard types that compute far more than their bytes suggest."""


class _Node:
    def __init__(
        self, node: Any, tensors: Mapping[str, TensorShape], constants: Mapping[str, Any], opset: int
    ) -> None:
        self._node, self._constants, self._opset = node, constants, opset
        self.kind = _SAME_KERNEL.get(node.op_type, node.op_type)
        self.inputs, self.outputs = (
            [tensors[name] for name in names if name in tensors] for names in (node.input, node.output)
        )
        self.is_sized = bool(self.outputs) and all(
            name in tensors for name in (*node.input, *node.output) if name
        )
        self._shapes = [(tensors[name].shape or [1]) if name in tensors else [1] for name in node.input] or [
            [1]
        ]
        self._output = (self.outputs[0].shape if self.outputs else None) or [1]
        at = _WEIGHTS_AT.get(self.kind)
        # The standard Attention has keys there, and no weights.
        has_weights = at is not None and (self.kind != "Attention" or node.domain == "com.microsoft")
        self._weights = tensors.get(node.input[at]) if has_weights else None

    def _attribute(self, name: str, default: Any) -> Any:
        found = (onnx.helper.get_attribute_value(each) for each in self._node.attribute if each.name == name)
        return next(found, default)

    def _values(self, position: int) -> list[Any]:
        """Empty unless that input is a small constant."""
        tensor = self._constants.get(self._node.input[position]) if position < len(self._node.input) else None
        return (
            [] if not tensor or tensor.external_data else onnx.numpy_helper.to_array(tensor).ravel().tolist()
        )

    @property
    def dtype(self) -> str:
        tensors = self.outputs[:1] if self.kind in ("Where", "Shape") else self.inputs[:1]
        if self.kind in _CHANGES_TYPE or not tensors:
            tensors += self.outputs[:1]
        return "/".join(dict.fromkeys(each.dtype for each in (*tensors, self._weights) if each)) or "unknown"

    def work(self) -> tuple[int, int, Variant]:
        """Its MACs, its channels and its variant."""
        if not self.is_sized:
            return 0, 1, Variant()
        if not self._weights:
            return 0, self._output[-1], self._plain_variant()
        kind, data, weights, output = self.kind, self._shapes[0], self._weights.shape, self._output
        if kind in _CONVOLUTIONS:
            variant = Variant(self._convolution(weights), weights[1], math.prod(weights[2:]))
            return math.prod([*output, *weights[1:]]), weights[0], variant
        if kind == "ConvTranspose":
            variant = Variant("grouped" if self._attribute("group", 1) > 1 else "", weights[0])
            return math.prod(data + weights[1:]), math.prod(weights[1:]), variant
        if kind in _RECURRENT:
            return (
                math.prod(data[:2]) * sum(map(math.prod, self._shapes[1:3])),
                weights[1],
                Variant("", data[-1]),
            )
        if kind in _PRODUCTS:
            is_turned = self._attribute("transA", 0)
            depth = data[-2] if is_turned and len(data) > 1 else data[-1]
            rows = "one row" if math.prod(output) == output[-1] else "rows"
            name = rows if self._weights.name in self._constants else f"{rows}, computed weights"
            if kind == "MatMulNBits":
                name += f", {self._attribute('bits', 4)} bits at level {self._attribute('accuracy_level', 0)}"
            return math.prod(output) * depth, output[-1], Variant(name, depth)
        seen = self.outputs[1].shape[3] if self.outputs[1:] else data[1]  # With a cache, the past too.
        return (
            math.prod(data[:2]) * (math.prod(weights) + 2 * seen * output[-1]),
            output[-1],
            Variant("", data[-1]),
        )

    def rows_read(self) -> Fraction:
        """The most of its window that a convolution reads. The blocked kernel skips the rows in the padding."""
        if self._node.domain != _BLOCKED or self.kind != "Conv" or not self.is_sized:
            return Fraction(1)
        return min(Fraction(self._shapes[0][2], self._shapes[1][2]), Fraction(1))

    def _convolution(self, weights: Sequence[int]) -> str:
        if self._attribute("group", 1) > 1:
            name = "depthwise" if weights[1] == 1 else "grouped"
        elif math.prod(weights[2:]) == 1:
            name = "pointwise"
        else:
            name = "few channels" if weights[1] < 8 else "spatial"
        return name if len(weights) == 4 else f"{name} in {len(weights) - 2}D"

    def _plain_variant(self) -> Variant:
        kind, data = self.kind, self._shapes[0]
        if window := self._attribute("kernel_shape", None):
            return Variant("", data[-1], math.prod(window))
        if kind.startswith("Global"):
            return Variant("", math.prod(data[2:]))
        if kind in _BINARY and len(self._shapes) == 2:
            return broadcast(*self._shapes)
        if kind.startswith("Reduce"):
            return reduction(data, self._attribute("axes", None) or self._values(1) or range(len(data)))
        if kind == "Transpose":
            return transposition(data, self._attribute("perm", range(len(data))[::-1]))
        if kind in _COPIES_RUNS:
            is_strided = kind == "Slice" and set(self._values(4)) - {1}
            return Variant("strided") if is_strided else Variant("", common_run(data, self._output))
        if kind in ("Softmax", "LogSoftmax"):
            if self._opset < _SOFTMAX_ON_ONE_AXIS:
                return Variant("", math.prod(data[self._attribute("axis", 1) :]))
            axis = self._attribute("axis", -1) % len(data)
            return Variant("" if axis == len(data) - 1 else "transposed", data[axis])
        if kind == "Pow":  # These two are multiplications.
            return Variant("whole" if self._values(1) in ([2], [3]) else "", data[-1])
        return Variant(self._attribute("mode", b"").decode(errors="replace"), data[-1])


def features_of(
    model: onnx.ModelProto, tensors: Mapping[str, TensorShape]
) -> list[tuple[OperatorFacts, Features]]:
    """For each node of the main graph. A node is unsized unless `tensors` has all of its own."""
    constants, found = {tensor.name: tensor for tensor in model.graph.initializer}, []
    opset = max((each.version for each in model.opset_import if each.domain in ("", "ai.onnx")), default=0)
    for index, stored in enumerate(model.graph.node):
        node = _Node(stored, tensors, constants, opset)
        prefix = "nchwc." if stored.domain == _BLOCKED else ""
        count, channels, variant = node.work()
        is_peculiar = node.kind in _HIDES_ITS_WORK or (
            stored.domain not in ("", "ai.onnx", _BLOCKED) and not count
        )
        constant_bytes = size_bytes(each for each in node.inputs if each.name in constants)
        input_bytes = size_bytes(node.inputs) - constant_bytes
        if node.kind == "Gather":  # It reads only some rows of a table.
            constant_bytes = min(constant_bytes, size_bytes(node.outputs))
        facts = OperatorFacts(
            index, prefix + stored.op_type, stored.name, node.inputs, node.outputs, count or None
        )
        rows_read = node.rows_read()
        features = Features(
            type=prefix + node.kind,
            dtype=node.dtype,
            kernel=UNSIZED if not node.is_sized else PECULIAR if is_peculiar else "",
            macs=int(count * rows_read),
            input_bytes=input_bytes,
            constant_bytes=constant_bytes,
            output_bytes=size_bytes(node.outputs),
            channels=channels,
            variant=variant.name,
            depth=variant.depth,
            window=int(variant.window * rows_read),
        )
        found.append((facts, features))
    return found
