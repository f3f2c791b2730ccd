"""The ONNX grid's single operators, in the types and shapes that its networks lack."""

import numpy as np
import onnx

from app.models.onnx.grid.network import Network

# The input's side and depth, the window, the output's channels (none for depthwise), the stride, and the groups.
_CONVOLUTIONS = [
    (224, 3, 7, 64, 2, 1), (128, 3, 3, 64, 1, 1), (112, 3, 9, 48, 4, 1), (96, 1, 5, 8, 1, 1),
    (112, 64, 3, 64, 1, 1), (28, 48, 5, 128, 1, 1), (14, 256, 3, 512, 2, 1), (80, 96, 3, 24, 1, 1),
    (56, 64, 1, 256, 1, 1), (14, 1024, 1, 256, 1, 1), (7, 512, 1, 2048, 1, 1), (28, 256, 1, 512, 2, 1),
    (40, 18, 3, 36, 1, 1), (20, 42, 3, 42, 1, 1), (12, 90, 5, 30, 1, 1), (64, 10, 3, 20, 2, 1),
    (28, 96, 1, 96, 1, 4), (14, 240, 1, 240, 1, 3), (7, 480, 1, 960, 1, 8), (56, 24, 3, 48, 1, 2),
    (28, 128, 3, 128, 1, 2), (14, 256, 3, 256, 1, 4), (13, 384, 3, 256, 1, 2), (28, 64, 1, 128, 1, 2),
    (112, 96, 3, None, 2, 1), (14, 384, 7, None, 1, 1), (56, 30, 3, None, 1, 1), (24, 90, 5, None, 2, 1),
]  # fmt: skip
# The same, with a length in place of the side, and with no groups.
_SEQUENCES = [
    (4000, 1, 16, 32, 4), (1000, 40, 3, 128, 1), (200, 128, 5, 256, 1), (2000, 64, 7, 64, 1), (50, 256, 3, 512, 2),
    (8000, 16, 3, 16, 1), (100, 192, 1, 384, 1), (600, 96, 1, 48, 1), (30, 512, 1, 128, 1), (2000, 32, 1, 64, 1),
    (100, 256, 3, None, 1), (400, 64, 15, None, 1),
]  # fmt: skip
# Rows, depth and channels.
_PRODUCTS = [
    (1, 16, 8), (1, 256, 64), (1, 200, 500), (1, 1280, 1000), (1, 3072, 4096), (1, 768, 3072), (4, 128, 256),
    (16, 96, 32), (50, 144, 576), (196, 192, 192), (500, 32, 2), (8, 512, 2000), (300, 64, 256), (256, 1024, 512),
]  # fmt: skip
_SHAPES = [(2, 8), (2, 96), (8, 256), (16, 2), (48, 4), (32, 48), (96, 16), (14, 512), (128, 32)]
"""Each one's side and depth."""
_UNARY = (
    "Relu", "LeakyRelu", "Sigmoid", "HardSigmoid", "Tanh", "Erf", "Exp", "Log", "Sqrt", "Neg", "Abs", "Softplus",
    "Softmax", "LogSoftmax", "GlobalAveragePool", "GlobalMaxPool", "Flatten",
)  # fmt: skip


def weighted(dtype: str) -> bytes:
    net = Network(dtype)
    for side, depth, window, channels, stride, groups in _CONVOLUTIONS:
        y = net.convolve(net.inner([1, depth, side, side]), depth, window, channels, stride, groups)
    for length, depth, window, channels, stride in _SEQUENCES:
        net.convolve(net.inner([1, depth, length]), depth, window, channels, stride, axes=1)
    for rows, depth, channels in _PRODUCTS:
        net.connect(x := net.inner([rows, depth]), depth, channels)
        if dtype == "float32":
            net.apply("Gemm", x, net.floats([channels, depth], depth), net.floats([channels]), transB=1)
    if dtype == "float32":
        for side, depth in _SHAPES:
            x = net.inner([1, depth, side, side])
            net.apply("ConvTranspose", x, net.floats([depth, depth // 2, 2, 2], depth), strides=[2, 2])
        for steps, depth, cells in ((1, 40, 32), (1, 128, 256), (28, 28, 20), (8, 128, 64), (50, 96, 128)):
            for kind, gates in (("LSTM", 4), ("GRU", 3)):
                weights = (net.floats([1, gates * cells, each], each) for each in (depth, cells))
                net.apply(kind, net.inner([steps, 1, depth]), *weights, hidden_size=cells)
    return net.build(y)


def unweighted() -> bytes:
    net = Network("float32")
    for side, depth in _SHAPES:
        x, y = (net.inner(["batch", depth, side, side]) for _ in range(2))
        _arithmetic(net, x, y, side, depth)
        _moves(net, x, y, side, depth)
        # Behind a convolution these get kernels for channels in blocks.
        for each in (x, net.convolve(x, depth, 1, depth)):
            for kind in ("MaxPool", "AveragePool"):
                net.apply(kind, each, kernel_shape=[2, 2], strides=[2, 2])
                net.apply(kind, each, kernel_shape=[3, 3], pads=[1] * 4)
            for mode in ("nearest", "linear"):
                attributes = {
                    "mode": mode,
                    "coordinate_transformation_mode": "asymmetric",
                    "nearest_mode": "floor",
                }
                net.apply("Resize", each, "", net.constant(np.array([1, 1, 2, 2], np.float32)), **attributes)
        _shape_arithmetic(net, x, side, depth)
    return net.build(x)


def _arithmetic(net: Network, x: str, y: str, side: int, depth: int) -> None:
    half, ones = net.constant(np.float32(0.5)), net.constant(np.ones(depth, np.float32))
    for kind in _UNARY:
        net.apply(kind, x)
    for kind in ("Add", "Sub", "Mul", "Div"):
        for other in (y, half, net.floats([depth, 1, 1]), net.floats([side])):
            net.apply(kind, x, other)
    for kind in ("Sum", "Max", "Min"):
        net.apply(kind, x, y)
    for exponent in (0.75, 2):
        net.apply("Pow", x, net.constant(np.float32(exponent)))
    net.apply("PRelu", x, net.floats([depth, 1, 1]))
    net.apply("Clip", x, net.constant(np.float32(0)), half)
    net.apply("Where", net.apply("Greater", x, half), x, y)
    net.apply("Cast", net.apply("Cast", x, to=onnx.TensorProto.INT64), to=onnx.TensorProto.FLOAT)
    for zero in map(net.constant, (np.int8(0), np.uint8(0))):
        net.apply(
            "DequantizeLinear", net.apply("Transpose", net.apply("QuantizeLinear", x, half, zero)), half, zero
        )
    for kind in ("Softmax", "LogSoftmax"):
        net.apply(kind, x, axis=1)
    net.apply("LRN", x, size=5)
    net.apply("BatchNormalization", x, ones, ones, ones, ones)
    net.apply("InstanceNormalization", x, ones, ones)
    net.apply("LayerNormalization", x, net.floats([side]), net.floats([side]))
    for axes in ([1], [2, 3], [3]):
        net.apply("ReduceSum", x, net.ints(*axes))
        for kind in ("ReduceMean", "ReduceMax"):
            net.apply(kind, x, axes=axes)


def _moves(net: Network, x: str, y: str, side: int, depth: int) -> None:
    for axis, extent in ((1, depth), (3, side)):
        net.apply("Concat", x, y, axis=axis)
        net.results(2, "Split", x, axis=axis)
        net.apply("Gather", x, net.ints(*range(extent // 2)), axis=axis)
        net.apply("Slice", x, net.ints(0), net.ints(extent // 2), net.ints(axis))
    for order in ([0, 2, 3, 1], [0, 2, 1, 3], [0, 1, 3, 2]):
        net.apply("Transpose", x, perm=order)
    net.apply("Pad", x, net.ints(0, 0, 1, 1, 0, 0, 1, 1))
    net.apply("Expand", x, net.ints(2, 1, 1, 1))
    net.apply("Expand", net.apply("ReduceMax", y, axes=[3]), net.ints(side))
    net.apply("Reshape", x, net.ints(-1, side))
    net.apply("Unsqueeze", x, net.ints(0))
    net.apply("Squeeze", x, net.ints(0))


def _shape_arithmetic(net: Network, x: str, side: int, depth: int) -> None:
    """Exporters write these wherever a model has a dynamic dimension, or takes tokens."""
    batch = net.apply("Gather", net.apply("Shape", x), net.ints(0))
    length = net.apply("Mul", batch, net.ints(side))
    zero, one = (net.constant(np.int64(each)) for each in (0, 1))
    ids = net.apply("Range", zero, net.apply("Squeeze", length), one)
    for kind in ("Add", "Sub", "Mul", "Div"):
        net.apply(kind, ids, batch)
        net.apply(kind, length, batch)
    net.apply("Where", net.apply("Equal", ids, batch), ids, ids)
    net.apply("ConstantOfShape", length)
    net.apply("Concat", ids, batch, axis=0)
    net.apply("Slice", ids, net.ints(0), net.ints(side // 2))
    net.apply("Gather", ids, zero)
    net.apply("Unsqueeze", ids, net.ints(0))
    net.apply("Reshape", ids, net.ints(1, -1))
    net.apply("Expand", ids, net.ints(2, 1))
    for dtype in ("float32", "uint8", "int8"):
        net.apply("Gather", net.constant(np.ones((2 * side, depth), dtype)), ids)
