"""Builds a model of the ONNX grid, with seeded weights."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

_OPSET, _IR_VERSION = 17, 8
_SCALE = np.float32(1 / 32)
AID = "grid aid "
"""Begins the names of the nodes that only make the caches as they are inside a model. Their times are not kept."""


class Network:
    """In `uint8`, tensors are quantised as a static quantiser does it. In `hybrid` only the weights are."""

    def __init__(self, dtype: str) -> None:
        self.dtype, self._graph = dtype, onnx.GraphProto(name="grid")
        self._random, self._names = np.random.default_rng(0), map("t{}".format, itertools.count())
        self._quantised: dict[str, list[str]] = {}

    def _declared(self, shape: Sequence[int | str]) -> str:
        value = onnx.helper.make_tensor_value_info(next(self._names), onnx.TensorProto.FLOAT, shape)
        self._graph.input.append(value)
        return str(value.name)

    def _aid(self, kind: str, x: str) -> str:
        return self.apply(kind, x, name=AID + x)

    def input(self, shape: Sequence[int | str]) -> str:
        return self.stepped(self._declared(shape))

    def inner(self, shape: Sequence[int | str]) -> str:
        """A tensor that a node has just written. An input is in no cache, and is copied where this is renamed."""
        return self.stepped(self._aid("Abs", self._declared(shape)))

    def constant(self, values: Any) -> str:
        self._graph.initializer.append(
            onnx.numpy_helper.from_array(np.asarray(values), name := next(self._names))
        )
        return name

    def ints(self, *values: int) -> str:
        return self.constant(np.array(values, np.int64))

    def floats(self, shape: Sequence[int], depth: int = 1) -> str:
        return self.constant(self._normal(shape) / np.float32(math.sqrt(depth)))

    def _normal(self, shape: Sequence[int]) -> NDArray[np.float32]:
        return self._random.standard_normal(shape, np.float32)

    def results(self, count: int, kind: str, *inputs: str, **attributes: Any) -> list[str]:
        names = list(itertools.islice(self._names, count))
        self._graph.node.append(onnx.helper.make_node(kind, inputs, names, **attributes))
        return names

    def apply(self, kind: str, *inputs: str, **attributes: Any) -> str:
        return self.results(1, kind, *inputs, **attributes)[0]

    def stepped(self, x: str) -> str:
        """The runtime makes an integer kernel of an operator that has such pairs on each side."""
        if self.dtype != "uint8":
            return x
        scale = self.constant(_SCALE), self.constant(np.uint8(128))
        return self.apply("DequantizeLinear", self.apply("QuantizeLinear", x, *scale), *scale)

    def _levels(self, shape: Sequence[int], depth: int) -> list[str]:
        """Weights in int8, their scale and their zero point."""
        levels = (32 * self._normal(shape)).clip(-127, 127).astype(np.int8)
        return list(map(self.constant, (levels, np.float32(_SCALE / math.sqrt(depth)), np.int8(0))))

    def _weighted(self, kind: str, x: str, shape: Sequence[int], depth: int, **attributes: Any) -> str:
        if self.dtype == "float32":
            return self.apply(kind, x, self.floats(shape, depth), **attributes)
        levels, scale, zero = self._levels(shape, depth)
        if self.dtype == "uint8":
            return self.stepped(
                self.apply(kind, x, self.apply("DequantizeLinear", levels, scale, zero), **attributes)
            )
        if x not in self._quantised:  # Readers that share the result get another kernel.
            self._quantised[x] = self.results(3, "DynamicQuantizeLinear", x)
        x, own_scale, own_zero = self._quantised[x]
        sums = self.apply(f"{kind}Integer", x, levels, own_zero, zero, **attributes)
        return self.apply(
            "Mul", self.apply("Cast", sums, to=onnx.TensorProto.FLOAT), self.apply("Mul", own_scale, scale)
        )

    def convolve(
        self,
        x: str,
        depth: int,
        window: int,
        channels: int | None = None,
        stride: int = 1,
        groups: int = 1,
        axes: int = 2,
    ) -> str:
        """Depthwise, without `channels`."""
        groups = groups if channels else depth
        shape = [channels or depth, depth // groups, *[window] * axes]
        attributes = {"group": groups, "strides": [stride] * axes, "pads": [window // 2] * 2 * axes}
        return self._weighted("Conv", x, shape, math.prod(shape[1:]), **attributes)

    def connect(self, x: str, depth: int, channels: int) -> str:
        return self._weighted("MatMul", x, [depth, channels], depth)

    def build(self, output: str) -> bytes:
        """The runtime also runs the nodes that lead to no output, but frees a result only after its last reader.

        So each result gets a reader. Otherwise every node would write to memory that is in no cache.
        """
        self._graph.output.add(name=output)
        read = {output, *(name for node in self._graph.node for name in node.input)}
        for name in [name for node in self._graph.node for name in node.output if name not in read]:
            self._aid("Size", name)
        opsets = [onnx.helper.make_opsetid("", _OPSET)]
        return bytes(
            onnx.ModelProto(
                ir_version=_IR_VERSION, opset_import=opsets, graph=self._graph
            ).SerializeToString()
        )
