"""The grid's operators with weights, in the shapes that its networks lack. Each stands alone."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from app.models.tflite.builder import per_tensor
from app.models.tflite.grid.network import Network

# The input's height, width and depth; the window; the output's channels; the stride.
_CONVOLUTIONS = [
    (128, 128, 3, (5, 5), 24, 2), (96, 96, 3, (7, 7), 32, 2), (48, 48, 3, (9, 9), 16, 1),
    (32, 32, 3, (3, 3), 16, 1), (64, 64, 4, (3, 3), 8, 1), (96, 64, 1, (3, 3), 32, 1),
    (40, 12, 1, (8, 4), 48, 2), (64, 48, 1, (5, 5), 8, 1), (1, 4096, 1, (1, 64), 40, 8),
    (1, 8192, 1, (1, 128), 1, 2), (48, 48, 2, (1, 3), 12, 1), (64, 64, 6, (3, 3), 3, 1),
    (64, 64, 8, (3, 3), 8, 1), (48, 48, 16, (7, 7), 3, 1), (64, 64, 32, (3, 3), 1, 1),
    (48, 40, 8, (5, 9), 8, 1), (40, 40, 12, (3, 3), 20, 1), (32, 16, 24, (1, 3), 40, 1),
    (20, 8, 72, (3, 1), 72, 1), (32, 32, 32, (2, 2), 64, 2), (32, 32, 48, (1, 1), 96, 2),
    (28, 28, 64, (3, 3), 64, 1), (7, 7, 256, (3, 3), 256, 1), (3, 3, 128, (3, 3), 128, 2),
    (5, 5, 96, (3, 3), 12, 1), (1, 100, 40, (1, 5), 128, 1),
    (96, 96, 16, (1, 1), 1, 1), (48, 48, 96, (1, 1), 2, 1), (64, 64, 3, (1, 1), 16, 1),
    (24, 24, 88, (1, 1), 6, 1), (56, 56, 12, (1, 1), 28, 1), (32, 32, 36, (1, 1), 42, 1),
    (128, 128, 16, (1, 1), 48, 1), (30, 1, 64, (1, 1), 128, 1), (2, 2, 256, (1, 1), 128, 1),
    (3, 3, 128, (1, 1), 24, 1), (7, 7, 320, (1, 1), 1280, 1), (1, 1, 1024, (1, 1), 1000, 1),
]  # fmt: skip
# The same, with the depth multiplier in place of the channels.
_DEPTHWISE = [
    (64, 64, 3, (3, 3), 1, 1), (48, 48, 28, (3, 3), 1, 1), (24, 24, 42, (3, 3), 1, 1),
    (128, 128, 32, (3, 3), 1, 1), (3, 3, 128, (3, 3), 1, 1), (14, 14, 576, (3, 3), 1, 1),
    (40, 1, 64, (3, 1), 1, 1), (32, 32, 24, (1, 3), 1, 1), (16, 16, 160, (2, 2), 1, 2),
    (32, 1, 96, (5, 1), 1, 1), (24, 24, 48, (1, 7), 1, 1), (20, 1, 160, (13, 1), 1, 1),
    (56, 56, 72, (5, 5), 1, 2), (14, 14, 480, (5, 5), 1, 1), (7, 7, 960, (5, 5), 1, 1),
    (14, 14, 96, (7, 7), 1, 1), (28, 28, 16, (7, 7), 1, 1), (50, 1, 144, (33, 1), 1, 1),
    (64, 64, 3, (3, 3), 8, 2), (40, 20, 1, (8, 8), 8, 2), (16, 16, 32, (3, 3), 2, 1),
]  # fmt: skip
# The input's side and depth, the window's side, and the output's channels. Each doubles the side.
_TRANSPOSED = [
    (64, 16, 2, 2), (32, 32, 2, 16), (24, 32, 3, 16), (8, 128, 4, 64), (16, 64, 3, 3), (48, 24, 4, 1),
    (6, 256, 2, 128), (20, 12, 3, 40),
]  # fmt: skip
# Rows, depth and channels.
_PRODUCTS = [
    (1, 16, 8), (1, 64, 12), (1, 96, 160), (1, 256, 64), (1, 200, 500), (1, 512, 512), (1, 2048, 48),
    (1, 1280, 1000), (4, 128, 256), (16, 96, 32), (50, 144, 576), (100, 40, 64), (196, 192, 192),
    (500, 32, 2), (8, 512, 100), (300, 64, 256),
]  # fmt: skip
# Batches, rows, depth and channels.
_BATCHES = [
    (1, 8, 32, 8), (4, 16, 16, 16), (4, 64, 32, 64), (3, 196, 64, 196), (8, 100, 100, 32), (2, 400, 8, 400),
    (2, 300, 300, 12), (1, 48, 256, 128),
]  # fmt: skip
# Steps, depth and cells.
_SEQUENCES = [(1, 40, 32), (1, 200, 160), (1, 64, 256), (28, 28, 20), (8, 128, 64), (20, 96, 128)]


def assorted(dtype: str) -> bytes:
    net = Network(dtype)
    for at, (height, width, depth, window, channels, stride) in enumerate(_CONVOLUTIONS):
        x = net.input([1, height, width, depth])
        net.convolve(x, window, channels, stride)
        if net.is_hybrid and at % 4 == 0:  # As older converters wrote them.
            net.convolve(x, window, channels, stride, per_channel=False)
    for height, width, depth, window, multiplier, stride in _DEPTHWISE:
        net.convolve(net.input([1, height, width, depth]), window, None, stride, multiplier)
    for rows, depth, channels in _PRODUCTS:
        net.connect(net.input([rows, depth]), channels)
    for side, depth, taps, channels in _TRANSPOSED:
        shape, (weights, bias) = [1, 2 * side, 2 * side, channels], net.weights([channels, taps, taps, depth])
        inputs = [net.ints(*shape), weights, net.input([1, side, side, depth]), bias]
        net.apply("TRANSPOSE_CONV", inputs, shape, "TransposeConvOptions", strideW=2, strideH=2)
    if dtype in ("float32", "int8"):
        for batches, rows, depth, channels in _BATCHES:
            inputs = [net.input([batches, rows, depth]), net.input([batches, depth, channels])]
            net.apply("BATCH_MATMUL", inputs, [batches, rows, channels], "BatchMatMulOptions")
    if dtype != "uint8":
        for steps, depth, cells in _SEQUENCES:
            _lstm(net, steps, depth, cells)
    return net.build()


def _lstm(net: Network, steps: int, depth: int, cells: int) -> None:
    """With four gates, and without peepholes, a projection or normalisation."""
    gates = [net.weights([cells, each], per_channel=False) for each in [depth] * 4 + [cells] * 4]
    is_int8 = net.dtype == "int8"
    hidden = net.graph.tensor("hidden", [1, cells], net.dtype, net.quantization(), is_variable=True)
    dtype, quantization = ("int16", per_tensor(2**-11, 0)) if is_int8 else ("float32", None)
    cell = net.graph.tensor("cell", [1, cells], dtype, quantization, is_variable=True)
    weights, biases = [each for each, _ in gates], [each for _, each in gates[:4]]
    inputs = [net.input([1, steps, depth]), *weights, *[-1] * 3, *biases, -1, -1, hidden, cell, *[-1] * 4]
    net.apply(
        "UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, [1, steps, cells], "UnidirectionalSequenceLSTMOptions",
        fusedActivationFunction=schema.ActivationFunctionType.TANH,
    )  # fmt: skip
    if is_int8:  # The integer kernel reads its inner scales from five empty tensors.
        inner = [net.graph.tensor("inner", [0], "int8", net.quantization()) for _ in range(5)]
        net.graph.last_operator.intermediates = np.array(inner, np.int32)
