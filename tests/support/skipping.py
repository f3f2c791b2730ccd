"""Models that skip their work on zeros."""

import numpy as np
import onnx

from app.models.tflite.builder import ModelBuilder
from tests.support.awkward import apply, ints, single


def onnx_bytes(text, opset=18, ir_version=8, **weights):
    header = f'<ir_version: {ir_version}, opset_import: ["" : {opset}, "com.microsoft" : 1]>'
    model = onnx.parser.parse_model(f"{header} {text}")
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(np.array(values, np.float32 if _is_real(values) else None), name)
        for name, values in weights.items()
    )
    return model.SerializeToString()


def _is_real(values):
    return np.asarray(values).dtype.kind == "f"


def suppressing():
    text = """net (float[1, 2000, 4] a, float[1, 1, 2000] b) => (int64[n, 3] kept)
        {kept = NonMaxSuppression(a, b, most, overlap, least)}"""
    return onnx_bytes(text, most=[300], overlap=[0.5], least=[0.25])


def speaking():
    """As in VITS: a length masks the text, and one of three scales stretches each token's duration."""
    text = """net (int64[batch, text] a, int64[batch] b, float[3] c) => (float[frames] audio) {
        e = Gather(table, a)  t = Transpose<perm=[0, 2, 1]>(e)  s = Shape(t)  n = Gather(s, two)
        r = Range(zero, n, one)  column = Unsqueeze(b, ones)  m = Less(r, column)  mask = Cast<to=1>(m)
        stretch = Gather(c, one)  base = Mul(mask, five)  d = Mul(base, stretch)  whole = Ceil(d)
        total = ReduceSum<keepdims=0>(whole)  frames = Cast<to=7>(total)
        steps = Range(zero, frames, one)  audio = Cast<to=1>(steps)}"""
    return onnx_bytes(text, table=np.ones((9, 4)), zero=0, one=1, two=2, ones=[1], five=5.0)


def attending(past="64"):
    text = f"""net (float[1, new, 32] q, float[1, new, 32] k, float[1, new, 32] v, float[1, 2, {past}, 16] pk,
        float[1, 2, {past}, 16] pv, int32[1] a, int32 b) => (float[] y, float[] nk, float[] nv)
        {{y, nk, nv = com.microsoft.GroupQueryAttention<num_heads=2, kv_num_heads=2>(q, k, v, pk, pv, a, b)}}"""
    return onnx_bytes(text)


def merged(flag="bool[1]", test="c = Identity(flag)", **weights):
    text = f"""net (float[1, 1, 4] x, float[1, past_n, 4] cache, {flag} flag) => (float[1, ?, 4] y) {{{test}
        y = If(c) <then_branch = a () => (float[] joined) {{joined = Concat<axis=1>(cache, x)}},
                   else_branch = b () => (float[] alone) {{alone = Identity(x)}}>}}"""
    return onnx_bytes(text, **weights)


def masked_decoder(new="n", past="past_n", covered="past_n + 1"):
    text = f"""net (int64[1, {new}] ids, float[1, {past}] cache, float[1, whole] mask) => (float[] y)
        {{e = Gather(table, ids)  all = Concat<axis=1>(cache, e)  y = Mul(all, mask)}}"""
    model = onnx.ModelProto.FromString(onnx_bytes(text, table=np.ones(9)))
    model.graph.input[2].type.tensor_type.shape.dim[1].dim_param = covered
    return model.SerializeToString()


def _scalar(graph, value, dtype="float32"):
    return graph.constant(f"scalar{value}", np.array(value, dtype))


def suppressing_tflite():
    """Its outputs are padded, so only its time shows that it found nothing."""

    def build(graph):
        boxes, scores = graph.input("a", [2000, 4]), graph.input("b", [2000])
        limits = [_scalar(graph, 300, "int32"), _scalar(graph, 0.5), _scalar(graph, 0.25)]
        kept, count = graph.tensor("kept", [300], "int32"), graph.tensor("count", [], "int32")
        graph.operator("NON_MAX_SUPPRESSION_V4", [boxes, scores, *limits], [kept, count])
        return kept

    return single(build)


def nonzero_tflite():
    def build(graph):
        above = apply(graph, "GREATER", [graph.input("x", [8]), _scalar(graph, 0.5)], [8], "bool")
        return apply(graph, "WHERE", [above], [-1, 1], "int64")

    return single(build)


def branching_tflite(has_flag=False, is_balanced=False):
    """Without a flag, it leaves early unless some value of x is above 0.5."""
    model, shape = ModelBuilder(), [64, 256]
    main = model.graph()
    x = main.input("x", shape)
    if has_flag:
        condition = main.input("flag", [1], "bool")
    else:
        top = apply(main, "REDUCE_MAX", [x, ints(main, 0, 1)], [], options="ReducerOptions")
        condition = apply(main, "GREATER", [top, _scalar(main, 0.5)], [], "bool")
    main.finish(
        [
            apply(
                main,
                "IF",
                [condition, x],
                shape,
                options="IfOptions",
                thenSubgraphIndex=1,
                elseSubgraphIndex=2,
            )
        ]
    )
    for layers in (20, 20 if is_balanced else 0):
        graph = model.graph()
        y = apply(graph, "ABS", [graph.input("x", shape)], shape)
        weights = graph.constant("w", np.eye(256, dtype=np.float32))
        for _ in range(layers):
            y = apply(graph, "FULLY_CONNECTED", [y, weights, -1], shape, options="FullyConnectedOptions")
        graph.finish([y])
    return model.build()


def repeating_tflite():
    """for i in range(n): x = x + x."""
    model = ModelBuilder()
    main, condition, body = model.graph(), model.graph(), model.graph()

    def variables(graph, first):
        return [first, graph.input("n", [], "int32"), graph.input("x", [4])]

    results = [main.tensor("i", [], "int32"), main.tensor("m", [], "int32"), main.tensor("y", [4])]
    start = variables(main, _scalar(main, 0, "int32"))
    main.operator("WHILE", start, results, "WhileOptions", condSubgraphIndex=1, bodySubgraphIndex=2)
    main.finish(results[2:])
    i, n, _ = variables(condition, condition.input("i", [], "int32"))
    condition.finish([apply(condition, "LESS", [i, n], [], "bool")])
    i, n, x = variables(body, body.input("i", [], "int32"))
    following = apply(body, "ADD", [i, _scalar(body, 1, "int32")], [], "int32", "AddOptions")
    body.finish([following, n, apply(body, "ADD", [x, x], [4], options="AddOptions")])
    return model.build()


def scaling_tflite():
    def build(graph):
        size = apply(
            graph,
            "DIV",
            [graph.constant("full", np.full(2, 8, np.float32)), graph.input("s", [1])],
            [2],
            options="DivOptions",
        )
        size = apply(graph, "CAST", [size], [2], "int32")
        image = graph.input("x", [1, 4, 4, 1])
        return apply(graph, "RESIZE_BILINEAR", [image, size], [1, -1, -1, 1], options="ResizeBilinearOptions")

    return single(build)


def length_tflite(use):
    """An input x of 12 steps, and an input n with its length."""

    def build(graph):
        n, x = graph.input("n", [1], "int32"), graph.input("x", [1, 12])
        if use == "reverse":
            return apply(
                graph, "REVERSE_SEQUENCE", [x, n], [1, 12], options="ReverseSequenceOptions", seqDim=1
            )
        if use == "slice":
            size = apply(graph, "CONCATENATION", [ints(graph, 1), n], [2], "int32", "ConcatenationOptions")
            return apply(graph, "SLICE", [x, ints(graph, 0, 0), size], [1, -1])
        return apply(graph, "LESS", [ints(graph, *range(12)), n], [12], "bool")

    return single(build)
