"""Built models whose work around inference is large."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from app.models.tflite.builder import ModelBuilder
from benchd.catalog import Quantization

_FIELDS, _OBJECTNESS = 85, 4


def scaled(scale: float, zero_point: int = 0) -> Quantization:
    return Quantization(scales=[scale], zero_points=[zero_point], axis=0)


def accumulators(count: int, elements: int) -> bytes:
    """Each step adds the input to a state, or for one in four the state before it, so the order of writes shows."""
    model = ModelBuilder()
    graph = model.graph()
    added = x = graph.input("x", [1, 1])
    graph.operator("ADD", [x, x], outputs := [graph.tensor("y", [1, 1])], "AddOptions")
    for at in range(count):
        state = graph.input(f"state_in_{at}", [1, elements])
        outputs.append(graph.tensor(f"state_out_{at}", [1, elements]))
        graph.operator("ADD", [state, added], outputs[-1:], "AddOptions")
        added = state if at % 4 == 0 else x
    graph.finish(outputs)
    return model.build()


def logits(vocabulary: int) -> bytes:
    model = ModelBuilder()
    graph = model.graph()
    y = graph.tensor("logits", [1, vocabulary], "int16", scaled(1 / 32_000))
    graph.operator("QUANTIZE", [graph.input("x", [1, vocabulary])], [y])
    graph.finish([y])
    return model.build()


def detector(side: int) -> bytes:
    """Three int8 heads like YOLOv5's, each one convolution. On noise, a few boxes in a thousand pass."""
    model, random = ModelBuilder(), np.random.default_rng(0)
    graph, heads = model.graph(), []
    image = graph.input("image", [1, side, side, 3], "int8", scaled(1 / 255, -128))
    graph.operator("DEQUANTIZE", [image], [real := graph.tensor("real", [1, side, side, 3])])
    for stride in (8, 16, 32):
        weights = random.normal(0, 1, (3 * _FIELDS, 1, 1, 3))
        weights *= 2.4 / np.linalg.norm(weights, axis=3, keepdims=True)
        bias = -weights.sum(axis=(1, 2, 3)) / 2 + 1
        bias[_OBJECTNESS::_FIELDS] -= 3.5
        constants = [graph.constant("constant", each.astype(np.float32)) for each in (weights, bias)]
        shape = [1, side // stride, side // stride, 3 * _FIELDS]
        graph.operator(
            "CONV_2D", [real, *constants], [raw := graph.tensor("raw", shape)], "Conv2DOptions",
            padding=schema.Padding.SAME, strideW=stride, strideH=stride,
        )  # fmt: skip
        heads.append(graph.tensor(f"head_{stride}", shape, "int8", scaled(1 / 16)))
        graph.operator("QUANTIZE", [raw], heads[-1:])
    graph.finish(heads)
    return model.build()
