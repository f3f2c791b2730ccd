"""Small models that each show one behaviour."""

import functools
import io

import numpy as np

from app.models.tflite import networks
from app.models.tflite.builder import ModelBuilder


def npy(values, **options):
    packed = io.BytesIO()
    np.save(packed, values, **options)
    return packed.getvalue()


def add(shape=(1, 8), kind="ADD"):
    model = ModelBuilder()
    graph = model.graph()
    x, y = graph.input("x:0", shape), graph.tensor("y:0", shape)
    graph.operator(kind, [x, x], [y])
    graph.finish([y], signature="double")
    return model.build()


def endless():
    """while x < 0.5: x = x + x. It never ends on zeros, and at once on ones."""
    model = ModelBuilder()
    main, condition, body = model.graph(), model.graph(), model.graph()
    x, y = main.input("x", [1]), main.tensor("y", [1])
    main.operator("WHILE", [x], [y], "WhileOptions", condSubgraphIndex=1, bodySubgraphIndex=2)
    main.finish([y])
    x, going = condition.input("x", [1]), condition.tensor("going", [1], "bool")
    condition.operator("LESS", [x, condition.constant("limit", np.array([0.5], np.float32))], [going])
    condition.finish([going])
    x, y = body.input("x", [1]), body.tensor("y", [1])
    body.operator("ADD", [x, x], [y], "AddOptions")
    body.finish([y])
    return model.build()


def lookup(rows=10):
    """It fails on an index outside its table, which shows what it was fed."""
    model = ModelBuilder()
    graph = model.graph()
    ids, vectors = graph.input("ids", [1, 64], "int32"), graph.tensor("vectors", [1, 64, 4])
    table = graph.constant("table", np.ones((rows, 4), np.float32))
    graph.operator("GATHER", [table, ids], [vectors], "GatherOptions")
    graph.finish([vectors])
    return model.build()


def counting():
    """range(n): the output's shape shows the value that it was fed, and can be made huge."""
    model = ModelBuilder()
    graph = model.graph()
    n, numbers = graph.input("n", [], "int32"), graph.tensor("numbers", [-1], "int32")
    start, step = (graph.constant(f"constant{value}", np.array(value, np.int32)) for value in (0, 1))
    graph.operator("RANGE", [start, n, step], [numbers])
    graph.finish([numbers])
    return model.build()


def two_signatures():
    model = ModelBuilder()
    for name, kind, width in (("encode", "ADD", 4), ("decode", "MUL", 6)):
        graph = model.graph()
        x, y = graph.input(f"{name}_x:0", [-1, width]), graph.tensor(f"{name}_y:0", [-1, width])
        graph.operator(kind, [x, x], [y], f"{kind.title()}Options")
        graph.finish([y], signature=name)
    return model.build()


@functools.cache
def standard():
    return {
        "add.tflite": add(),
        "endless.tflite": endless(),
        "residual.tflite": residual(),
        "lookup.tflite": lookup(),
        "counting.tflite": counting(),
        "signatures.tflite": two_signatures(),
        **{name: build() for name, build in networks.SAMPLES.items()},
    }


def residual(blocks=3, length=3, dtype="float32"):
    """Runs of `length` MULs, each followed by an ADD of its own input: an ADD-less device splits it up."""
    model = ModelBuilder()
    graph = model.graph()
    x = graph.input("x", [1, 64])
    for block in range(blocks):
        y = x
        for step in range(length):
            weights = graph.constant(f"w{block}{step}", np.linspace(0.5, 1.5, 64).astype(dtype))
            if dtype == "float16":
                stored, weights = weights, graph.tensor(f"unpacked{block}{step}", [64])
                graph.operator("DEQUANTIZE", [stored], [weights])
            graph.operator("MUL", [y, weights], [y := graph.tensor(f"y{block}{step}", [1, 64])], "MulOptions")
        graph.operator("ADD", [x, y], [x := graph.tensor(f"x{block}", [1, 64])], "AddOptions")
    graph.finish([x])
    return model.build()


def wears_out(runs):
    """It counts its runs in a variable and looks the count up in a table, so inference fails after `runs`."""
    model = ModelBuilder()
    main, setup = model.graph(), model.graph()

    def variable(graph):
        graph.operator(
            "VAR_HANDLE",
            [],
            [handle := graph.tensor("handle", [], "resource")],
            "VarHandleOptions",
            sharedName="n",
            container="",
        )
        return handle

    setup.operator("ASSIGN_VARIABLE", [variable(setup), setup.constant("zero", np.zeros(1, np.int32))], [])
    setup.finish([])
    main.input("x", [1])
    main.operator("CALL_ONCE", [], [], "CallOnceOptions", initSubgraphIndex=1)
    handle, count, more = (
        variable(main),
        main.tensor("count", [1], "int32"),
        main.tensor("more", [1], "int32"),
    )
    main.operator("READ_VARIABLE", [handle], [count])
    main.operator("ADD", [count, main.constant("one", np.ones(1, np.int32))], [more], "AddOptions")
    main.operator("ASSIGN_VARIABLE", [handle, more], [])
    table = main.constant("table", np.ones(runs, np.float32))
    main.operator("GATHER", [table, count], [y := main.tensor("y", [1])], "GatherOptions")
    main.finish([y])
    return model.build()


def noise():
    """Its output is different in every run."""
    model = ModelBuilder()
    graph = model.graph()
    graph.input("x", [1])
    shape, y = graph.constant("shape", np.array([16], np.int32)), graph.tensor("y", [16])
    graph.operator("RANDOM_UNIFORM", [shape], [y], "RandomOptions")
    graph.finish([y])
    return model.build()
