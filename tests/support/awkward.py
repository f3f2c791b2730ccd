"""Models of the kinds that other tools stumble over."""

import numpy as np
import onnx
from ai_edge_litert import schema_py_generated as schema

from app.models.tflite import flatbuffer
from app.models.tflite.builder import ModelBuilder


def single(build):
    """A model of one graph. `build` takes it and returns its output."""
    model = ModelBuilder()
    graph = model.graph()
    graph.finish([build(graph)])
    return model.build()


def apply(graph, kind, inputs, shape, dtype="float32", options="", **fields):
    graph.operator(kind, inputs, [output := graph.tensor(f"{kind}{inputs}", shape, dtype)], options, **fields)
    return output


def ints(graph, *values):
    return graph.constant(f"ints{values}", np.array(values, np.int32))


def table(graph, rows):
    return graph.constant(f"table{rows}", np.ones((rows, 4), np.float32))


def indirect_lookup(dtype="float32", offset=0):
    """Its ids reach a table of 7 rows through a cast, a reshape and a sum."""

    def build(graph):
        ids = apply(graph, "CAST", [graph.input("ids", [8, 32], dtype)], [8, 32], "int32")
        ids = apply(graph, "RESHAPE", [ids, ints(graph, 256)], [256], "int32")
        ids = apply(graph, "ADD", [ids, ints(graph, offset)], [256], "int32", "AddOptions")
        return apply(graph, "EMBEDDING_LOOKUP", [ids, table(graph, 7)], [256, 4])

    return single(build)


def stepping():
    """range(0, 12, step), which fails on a step of 0."""

    def build(graph):
        ends = [graph.constant(f"end{value}", np.array(value, np.int32)) for value in (0, 12)]
        return apply(graph, "RANGE", [*ends, graph.input("step", [], "int32")], [-1], "int32")

    return single(build)


def echo(dtype, shape=(2, 3)):
    count = int(np.prod(np.abs(shape)))
    return single(
        lambda graph: apply(
            graph, "RESHAPE", [graph.input("x", shape, dtype), ints(graph, -1)], [count], dtype
        )
    )


def pooled():
    """A window of 5 over a dynamic height and width, which are stored as 1."""

    def build(graph):
        x = apply(
            graph, "RESHAPE", [graph.input("image", [1, -1, -1, 3]), ints(graph, -1, 25, 3)], [-1, 25, 3]
        )
        return apply(graph, "ABS", [x], [-1, 25, 3])

    return single(build)


def custom(name):
    return single(lambda graph: apply(graph, name, [x := graph.input("x", [1, 8]), x], [1, 8]))


def dynamic_inside():
    """The shape of an inner tensor follows from an input's values. XNNPACK refuses an empty one."""

    def build(graph):
        zero = graph.constant("zero", np.array(0, np.float32))
        inner = apply(graph, "FILL", [graph.input("shape", [2], "int32"), zero], [-1, -1])
        return apply(graph, "SOFTMAX", [inner], [-1, -1], options="SoftmaxOptions", beta=1.0)

    return single(build)


def growing_output():
    """It hands a state on, and XNNPACK writes an output whose size follows from the values of `rows`."""
    model = ModelBuilder()
    graph = model.graph()
    x, rows, state = (
        graph.input("x", [1, 1024]),
        graph.input("rows", [1], "int32"),
        graph.input("state_in", [4]),
    )
    graph.operator("ADD", [state, state], [after := graph.tensor("state_out", [4])], "AddOptions")
    multiples = apply(graph, "CONCATENATION", [rows, ints(graph, 1)], [2], "int32", "ConcatenationOptions")
    tiled = apply(graph, "TILE", [x, multiples], [-1, 1024])
    shares = apply(graph, "SOFTMAX", [tiled], [-1, 1024], options="SoftmaxOptions", beta=1.0)
    doubled = apply(graph, "ADD", [shares, shares], [-1, 1024], options="AddOptions")
    graph.finish([doubled, after])
    return model.build()


def recurrent():
    """An RNN cell whose hidden state, a variable tensor, grows by one in each run. Its output's length shows it."""
    model = ModelBuilder()
    graph = model.graph()
    x, state, one = graph.input("x", [1, 1]), graph.tensor("state", [1, 1]), np.ones((1, 1), np.float32)
    model.model.subgraphs[0].tensors[state].isVariable = True
    weights = [graph.constant(name, values) for name, values in (("w", one), ("r", one), ("b", one[0]))]
    count = apply(
        graph,
        "CAST",
        [apply(graph, "RNN", [x, *weights, state], [1, 1], options="RNNOptions")],
        [1, 1],
        "int32",
    )
    size = apply(graph, "RESHAPE", [count, ints(graph, 1)], [1], "int32")
    graph.finish([apply(graph, "FILL", [size, graph.constant("zero", np.array(0, np.float32))], [-1])])
    return model.build()


def sparse():
    """x + the identity matrix, of which only the diagonal is stored."""
    model = ModelBuilder()
    graph = model.graph()
    x, stored = graph.input("x", [4, 4]), graph.constant("diagonal", np.ones(4, np.float32))

    def vector(count):
        return schema.Int32VectorT(values=list(range(count)))

    kind = schema.SparseIndexVector.Int32Vector
    rows = schema.DimensionMetadataT(format=schema.DimensionType.DENSE, denseSize=4)
    columns = schema.DimensionMetadataT(
        format=schema.DimensionType.SPARSE_CSR,
        arraySegmentsType=kind,
        arraySegments=vector(5),
        arrayIndicesType=kind,
        arrayIndices=vector(4),
    )
    sparsity = schema.SparsityParametersT(traversalOrder=[0, 1], dimMetadata=[rows, columns])
    tensor = model.model.subgraphs[0].tensors[stored]
    tensor.shape, tensor.sparsity = [4, 4], sparsity
    graph.finish(
        [apply(graph, "ADD", [x, apply(graph, "DENSIFY", [stored], [4, 4])], [4, 4], options="AddOptions")]
    )
    return model.build()


def weights_behind(content):
    """The same model with its weights past the flatbuffer, as in models of over 2 GB."""
    model, tail, start = schema.ModelT.InitFromPackedBuf(content), b"", len(content) + 4096 & ~63
    for buffer in model.buffers:
        if buffer.data is not None:
            data = buffer.data.tobytes()
            buffer.data, buffer.offset, buffer.size = None, start + len(tail), len(data)
            tail += data + bytes(-len(data) % 64)
    return flatbuffer.serialise(model).ljust(start, b"\0") + tail


def onnx_model(text, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17, "acme" : 1]> {text}')
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(values, name) for name, values in weights.items()
    )
    return model


def onnx_embedding():
    text = """net (int64[batch, tokens] ids, int64[batch, tokens] attention_mask)
        => (float[batch, tokens, 64] y, int64[batch, tokens] z)
        {y = Gather(table, ids)  z = Div(ids, attention_mask)}"""
    return onnx_model(text, table=np.ones((50, 64), np.float32))


def onnx_with_external_data(location="net.onnx_data"):
    """The model's bytes, and those of its weights."""
    model = onnx_embedding()
    (tensor,) = model.graph.initializer
    weights = tensor.raw_data
    onnx.external_data_helper.set_external_data(tensor, location, 0, len(weights))
    tensor.ClearField("raw_data")
    return model.SerializeToString(), weights


def listed_twice():
    """Its outputs are x, -x, and the same -x again."""
    model = ModelBuilder()
    graph = model.graph()
    y = apply(graph, "NEG", [x := graph.input("x", [2])], [2])
    graph.finish([x, y, y])
    return model.build()


def two_by_two(names="absq", signature=None):
    """a - b and a / b. `signature` has its own names for the four tensors, and lists them backwards."""
    model = ModelBuilder()
    graph = model.graph()
    inputs = [graph.input(name, [2]) for name in names[:2]]
    outputs = [graph.tensor(name, [2]) for name in names[2:]]
    for kind, output in zip(("SUB", "DIV"), outputs, strict=True):
        graph.operator(kind, inputs, [output], f"{kind.title()}Options")
    graph.finish(outputs, signature and "both")
    for stored in model.model.signatureDefs:
        for entry, name in zip(stored.inputs + stored.outputs, signature, strict=True):
            entry.name = name
        stored.inputs.reverse()
        stored.outputs.reverse()
    return model.build()


def as_ort(content, folder):
    from app.runtimes.onnx_runtime import onnxruntime as runtime

    options = runtime.SessionOptions()
    options.optimized_model_filepath = str(folder / "m.ort")
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    runtime.InferenceSession(content, options)
    return (folder / "m.ort").read_bytes()
