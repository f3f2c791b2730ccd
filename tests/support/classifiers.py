"""One small classifier in several types, layouts and formats, sound or spoilt."""

import io

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from app.models.tflite.builder import ModelBuilder
from benchd.catalog import Quantization
from tests.support.awkward import onnx_model

WIDTH, CLASSES = 24, 5
WEIGHTS = np.random.default_rng(7).uniform(-1, 1, (CLASSES, WIDTH)).astype(np.float32)
WITH_NAN = np.where(np.arange(WIDTH) == 3, np.float32("nan"), WEIGHTS)
RETRAINED = WEIGHTS + np.random.default_rng(8).uniform(-0.4, 0.4, WEIGHTS.shape).astype(np.float32)
INPUT_SCALE, OUTPUT_SCALE = 1 / 127, 8 / 127


def _scale(scale, zero_point=0):
    return Quantization(scales=[scale], zero_points=[zero_point], axis=0)


def tflite(weights=WEIGHTS, shape=(1, WIDTH)):
    model = ModelBuilder()
    graph = model.graph()
    x, scores = graph.input("x", shape), graph.tensor("scores", [1, len(weights)])
    graph.operator(
        "FULLY_CONNECTED", [x, graph.constant("weights", weights), -1], [scores], "FullyConnectedOptions"
    )
    graph.finish([scores])
    return model.build()


def int8(weights=WEIGHTS, shape=(1, WIDTH)):
    model = ModelBuilder()
    graph = model.graph()
    x = graph.input("x", shape, "int8", _scale(INPUT_SCALE))
    stored = graph.constant("weights", np.rint(weights * 127).astype(np.int8), _scale(1 / 127))
    scores = graph.tensor("scores", [1, CLASSES], "int8", _scale(OUTPUT_SCALE, 3))
    graph.operator("FULLY_CONNECTED", [x, stored, -1], [scores], "FullyConnectedOptions")
    graph.finish([scores])
    return model.build()


def recurrent(feedback):
    """An RNN cell whose scores are its state. Each run adds the last state, times `feedback`."""
    model = ModelBuilder()
    graph = model.graph()
    x, state = graph.input("x", [1, WIDTH]), graph.tensor("state", [1, CLASSES])
    model.model.subgraphs[0].tensors[state].isVariable = True
    values = {"w": WEIGHTS, "r": feedback * np.eye(CLASSES), "b": np.full(CLASSES, 0.01)}
    weights = [graph.constant(name, each.astype(np.float32)) for name, each in values.items()]
    graph.operator(
        "RNN", [x, *weights, state], [scores := graph.tensor("scores", [1, CLASSES])], "RNNOptions"
    )
    graph.finish([scores])
    return model.build()


def onnx(weights=WEIGHTS, shape=(1, WIDTH)):
    text = f"""net (float{list(shape)} pixels) => (float[1, {len(weights)}] logits)
        {{flat = Flatten(pixels)  logits = MatMul(flat, weights)}}"""
    return onnx_model(text, weights=weights.T.copy()).SerializeToString()


def padded(tail, operator="Abs"):
    """Its output ends in these values, as masked scores end in minus infinity."""
    text = f"""net (float[1, 8] x) => (float[1, {8 + len(tail)}] y)
        {{head = {operator}(x)  y = Concat<axis = 1>(head, tail)}}"""
    return onnx_model(text, tail=np.float32([tail])).SerializeToString()


def outputs(content, inputs):
    """The real scores of a TFLite classifier, without benchd."""
    interpreter = Interpreter(model_content=content)
    interpreter.allocate_tensors()
    (given,), (taken,) = interpreter.get_input_details(), interpreter.get_output_details()
    rows = []
    for row in inputs:
        scale, zero_point = given["quantization"]
        stored = np.clip(np.rint(row / scale) + zero_point, -128, 127) if scale else row
        interpreter.set_tensor(given["index"], stored.astype(given["dtype"]).reshape(given["shape"]))
        interpreter.invoke()
        scale, zero_point = taken["quantization"]
        rows.append((interpreter.get_tensor(taken["index"])[0].astype(float) - zero_point) * (scale or 1))
    return np.array(rows)


def labelled(count=200):
    """The labels are those of the retrained model, so that no model here gets all of them right."""
    inputs = np.random.default_rng(9).uniform(-1, 1, (count, WIDTH)).astype(np.float32)
    return inputs, (inputs @ RETRAINED.T).argmax(axis=1)


def npz(**arrays):
    packed = io.BytesIO()
    np.savez(packed, **arrays)
    return packed.getvalue()
