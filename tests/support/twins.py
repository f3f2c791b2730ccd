"""Random chains of layers in both formats, their quantised twins, and ways to spoil one layer of a twin."""

import tempfile
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from ai_edge_litert import _pywrap_tensorflow_lite_calibration_wrapper as calibration
from ai_edge_litert import schema_py_generated as schema

from app.models.tflite import flatbuffer
from app.models.tflite.builder import ModelBuilder
from app.runtimes import onnx_runtime  # noqa: F401  It turns the runtime's telemetry off.
from tests.support.awkward import onnx_model

MODES = {
    "qdq": "onnx",
    "qoperator": "onnx",
    "dynamic": "onnx",
    "int8": "tflite",
    "dynamic_range": "tflite",
    "fp16": "tflite",
}
_SIZE, _CHANNELS, _WIDTH = 5, 12, 48


class Layer(NamedTuple):
    weights: np.ndarray
    """[outputs, inputs] or [outputs, inputs, 3, 3]."""
    bias: np.ndarray
    relu: bool
    skips: bool
    """Its input is added to its output."""


def chain(seed: int, depth: int | None = None, is_conv: bool | None = None) -> list[Layer]:
    random = np.random.default_rng(seed)
    is_conv = random.random() < 0.5 if is_conv is None else is_conv
    shape = (_CHANNELS, _CHANNELS, 3, 3) if is_conv else (_WIDTH, _WIDTH)

    def layer():
        relu, skips = random.random() < 0.7, random.random() < 0.25
        spread = np.sqrt((2 if relu else 1) / np.prod(shape[1:]))
        weights, bias = random.normal(0, spread, shape), random.normal(0, 0.05, shape[0])
        return Layer(weights.astype(np.float32), bias.astype(np.float32), relu, skips)

    return [layer() for _ in range(depth or random.integers(4, 17))]


def input_shape(layers, format):
    if layers[0].weights.ndim == 2:
        return [1, _WIDTH]
    return [1, _CHANNELS, _SIZE, _SIZE] if format == "onnx" else [1, _SIZE, _SIZE, _CHANNELS]


def as_onnx(layers):
    """A dense layer is a Gemm, or a MatMul and an Add, in turns."""
    lines, weights, x = [], {}, "x"
    for at, layer in enumerate(layers):
        weights |= {
            f"w{at}": layer.weights if layer.weights.ndim == 4 else layer.weights.T,
            f"b{at}": layer.bias,
        }
        if layer.weights.ndim == 4:
            lines.append(f"[layer{at}] sum{at} = Conv <pads = [1, 1, 1, 1]> ({x}, w{at}, b{at})")
        elif at % 2:
            lines.append(f"[layer{at}] sum{at} = Gemm({x}, w{at}, b{at})")
        else:
            lines.append(
                f"[layer{at}] dot{at} = MatMul({x}, w{at})  [bias{at}] sum{at} = Add(dot{at}, b{at})"
            )
        y = f"sum{at}"
        if layer.relu:
            lines.append(f"[relu{at}] positive{at} = Relu({y})")
            y = f"positive{at}"
        if layer.skips:
            lines.append(f"[skip{at}] both{at} = Add({x}, {y})")
            y = f"both{at}"
        x = y
    shape = input_shape(layers, "onnx")
    text = f"chain (float{shape} x) => (float{shape} {x}) {{ {'  '.join(lines)} }}"
    return onnx_model(text, **weights).SerializeToString()


def as_tflite(layers):
    model, shape = ModelBuilder(), input_shape(layers, "tflite")
    graph = model.graph()
    x = graph.input("x", shape)
    for at, layer in enumerate(layers):
        weights = graph.constant(f"w{at}", np.moveaxis(layer.weights, 1, -1))
        ends = [x, weights, graph.constant(f"b{at}", layer.bias)], [y := graph.tensor(f"layer{at}", shape)]
        relu = {"fusedActivationFunction": int(layer.relu)}
        if layer.weights.ndim == 4:
            graph.operator("CONV_2D", *ends, "Conv2DOptions", strideW=1, strideH=1, **relu)
        else:
            graph.operator("FULLY_CONNECTED", *ends, "FullyConnectedOptions", **relu)
        if layer.skips:
            graph.operator("ADD", [x, y], [y := graph.tensor(f"skip{at}", shape)], "AddOptions")
        x = y
    graph.finish([x])
    return model.build()


def twins(layers: list[Layer], mode: str) -> tuple[bytes, bytes]:
    """The float model and its twin. The runtimes' own quantisers calibrate it on values from -1 to 1."""
    shape = input_shape(layers, MODES[mode])
    samples = np.random.default_rng(0).uniform(-1, 1, [24, *shape]).astype(np.float32)
    if MODES[mode] == "onnx":
        return (model := as_onnx(layers)), quantised_onnx(model, mode, [{"x": each} for each in samples])
    return (model := as_tflite(layers)), quantised_tflite(model, mode, [[each] for each in samples])


def quantised_onnx(model, mode, samples, **options):
    from onnxruntime import quantization

    class Reader(quantization.CalibrationDataReader):
        pending = iter(samples)

        def get_next(self):
            return next(self.pending, None)

    # Signed weights overflow in some processors' kernels, which is a true departure.
    types = {"weight_type": quantization.QuantType.QUInt8} | options
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        source, target = Path(folder, "float.onnx"), Path(folder, "twin.onnx")
        source.write_bytes(model)
        if mode == "dynamic":
            quantization.quantize_dynamic(source, target, **types)
        else:
            kind = quantization.QuantFormat.QDQ if mode == "qdq" else quantization.QuantFormat.QOperator
            types = {"activation_type": quantization.QuantType.QUInt8} | types
            quantization.quantize_static(source, target, Reader(), kind, **types)
        return target.read_bytes()


def quantised_tflite(content, mode, samples, ends=np.float32):
    if mode == "int8":
        wrapper = calibration.CalibrationWrapper(content, [], [])
        wrapper.Prepare()
        for arrays in samples:
            wrapper.FeedTensor(arrays)
        end, activations, biases = (np.dtype(each).num for each in (ends, np.int8, np.int32))
        return wrapper.QuantizeModel(end, end, True, activations, biases, False, False)
    model = flatbuffer.read(content)
    graph = model.subgraphs[0]
    model.operatorCodes.append(schema.OperatorCodeT(builtinCode=6, deprecatedBuiltinCode=6, version=3))
    for op in layers_of(model):
        tensor = graph.tensors[op.inputs[1]]
        values = _values(model, tensor)
        if mode == "fp16":
            graph.tensors.append(schema.TensorT(name=tensor.name + b"_float", shape=tensor.shape))
            unpack = {"inputs": [op.inputs[1]], "outputs": [len(graph.tensors) - 1]}
            unpacker = schema.OperatorT(opcodeIndex=len(model.operatorCodes) - 1, **unpack)
            graph.operators.insert(graph.operators.index(op), unpacker)
            op.inputs = [op.inputs[0], *unpacker.outputs, *op.inputs[2:]]
            _store(model, tensor, values.astype(np.float16))
        elif flatbuffer.operator_type(model, op)[0] != "DEPTHWISE_CONV_2D":
            step = np.abs(values).max() / 127
            tensor.quantization = schema.QuantizationParametersT(scale=[step], zeroPoint=[0])
            _store(model, tensor, np.rint(values / step).astype(np.int8))
    return flatbuffer.serialise(model)


def layers_of(model):
    kinds = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")
    return [op for op in model.subgraphs[0].operators if flatbuffer.operator_type(model, op)[0] in kinds]


def _values(model, tensor):
    return np.frombuffer(model.buffers[tensor.buffer].data, flatbuffer.DTYPE_NAMES[tensor.type])


def _store(model, tensor, values):
    tensor.type = getattr(schema.TensorType, values.dtype.name.upper())
    model.buffers[tensor.buffer].data = np.frombuffer(values.tobytes(), np.uint8)


def faults(mode: str) -> list[str]:
    """Only a calibrated model has scales for its activations, and XNNPACK refuses a scale of NaN."""
    more = ["clipped", "coarse"] if mode in ("qdq", "qoperator", "int8") else ["nan"]
    return ["large", "small", "shuffled", *([] if mode == "dynamic_range" else more)]


_FACTORS = {"large": 2, "small": 0.5, "nan": np.nan, "clipped": 1 / 16, "narrow": 1 / 4, "coarse": 200}
_OF_THE_OUTPUT = ("clipped", "narrow", "coarse")


def spoilt(twin: bytes, mode: str, layer: int, fault: str) -> tuple[bytes, int]:
    """The twin with one layer spoilt, and the index of that layer's operator."""
    return (spoilt_onnx if MODES[mode] == "onnx" else spoilt_tflite)(twin, layer, fault)


def spoilt_onnx(content, layer, fault):
    model = onnx.load_from_string(content)
    nodes, stored = model.graph.node, {each.name: each for each in model.graph.initializer}
    index, node = next(
        (at, node)
        for at, node in enumerate(nodes)
        if node.name.split("_")[0] == f"layer{layer}"
        and any(map(node.op_type.count, ("Conv", "Gemm", "MatMul")))
    )
    name = f"w{layer}_quantized" if fault == "shuffled" else f"w{layer}_scale"
    if fault in _OF_THE_OUTPUT and node.op_type.startswith("Q"):
        name = node.input[7 if node.op_type == "QGemm" else 6]
    elif fault in _OF_THE_OUTPUT:
        name = next(each.input[1] for each in nodes if each.input[0] == node.output[0])
    stored[name].CopyFrom(
        onnx.numpy_helper.from_array(_changed(onnx.numpy_helper.to_array(stored[name]), fault), name)
    )
    return model.SerializeToString(), index


def spoilt_tflite(content, layer, fault):
    model = flatbuffer.read(content)
    graph, op = model.subgraphs[0], layers_of(model)[layer]
    stored = next((each.inputs[0] for each in graph.operators if op.inputs[1] in each.outputs), op.inputs[1])
    tensor = graph.tensors[op.outputs[0] if fault in _OF_THE_OUTPUT else stored]
    if fault == "shuffled" or "float" in flatbuffer.DTYPE_NAMES[tensor.type]:
        _store(model, tensor, _changed(_values(model, tensor), fault))
    else:
        tensor.quantization.scale = _changed(tensor.quantization.scale, fault)
    # The runtime refuses a bias whose scale is not the input's times the weights'.
    for each in layers_of(model):
        x, weights, bias = (graph.tensors[at] for at in each.inputs)
        if bias.type == schema.TensorType.INT32:
            bias.quantization.scale = x.quantization.scale * weights.quantization.scale
    return flatbuffer.serialise(model), graph.operators.index(op)


def _changed(values, fault):
    if fault == "shuffled":
        return np.random.default_rng(0).permutation(values.ravel()).reshape(values.shape)
    return np.asarray(values * _FACTORS[fault], values.dtype)
