"""Calibrations and predictions for ONNX models."""

import numpy as np
import pytest

from app.analysis.costs.prediction import predict
from app.errors import InvalidError
from app.kinds.calibrate import kernels
from app.kinds.calibrate.methods import Source
from app.measure.processes import ThisProcess
from app.models.onnx import protobuf
from app.models.onnx.grid import GRID
from app.models.onnx.grid.network import AID, Network
from app.runtimes.protocol import Load
from benchd import CalibrateJob, Device, PredictionRequest
from tests.support import awkward
from tests.support.server import codes, problem

ONNX = {"runtime": "onnxruntime", "threads": 1}


def chain(length):
    """Its nodes have no names, and its image no size."""
    net = Network("float32")
    x = net.input([1, 32, "side", "side"])
    for _ in range(length):
        x = net.apply("Relu", net.convolve(x, 32, 3, 32))
    return net.build(x)


def prediction(server, model, **fields):
    return server.http.post("/predictions", json={"model": model, **fields})


@pytest.fixture
def read(tmp_path):
    def features(content, **shapes):
        (path := tmp_path / "model").write_bytes(content)
        return kernels.read_features(Load(path, shapes=dict(enumerate(shapes.values()))))

    return features


def parsed(text, **weights):
    return awkward.onnx_model(text, **weights).SerializeToString()


def measured(name):
    return kernels.measure(ThisProcess(), CalibrateJob(**ONNX), Load(b""), [], Source(name, None))


@pytest.fixture(scope="module")
def calibrated(sqlite_server):
    for length in (4, 12):
        sqlite_server.put(f"chain_{length}.onnx", chain(length))
    return sqlite_server.run(kind="calibrate", models=["chain_4.onnx"], dimensions={"side": 40})


def test_a_longer_chain_is_predicted_from_the_fused_nodes(sqlite_server, calibrated):
    assert (calibrated["result"]["backend"], calibrated["result"]["transfers"]) == ("onnxruntime/CPU/1", [])
    assert "dynamic_shape" not in codes(calibrated)
    short, long = (
        prediction(sqlite_server, f"chain_{length}.onnx", dimensions={"side": 40}).json()
        for length in (4, 12)
    )
    assert {each["basis"] for each in long["operators"]} == {"measured"}
    assert [each["macs"] for each in long["operators"] if "Conv" in each["type"]] == [
        40 * 40 * 32 * 32 * 9
    ] * 12
    assert "Relu" not in {each["type"] for each in long["operators"]}
    assert 2 < long["predicted_ms"] / short["predicted_ms"] <= 3


def test_a_calibration_for_onnx_prices_no_tflite_model(sqlite_server, calibrated):
    assert "cannot run this tflite" in problem(prediction(sqlite_server, "add.tflite", **ONNX), 422)
    assert "cannot run this onnx" in problem(prediction(sqlite_server, "chain_4.onnx", runtime="litert"), 422)
    assert "--runtime onnxruntime --threads 5" in problem(
        prediction(sqlite_server, "chain_4.onnx", threads=5), 422
    )


@pytest.mark.parametrize(
    ("words", "job"),
    [
        ("each format in its own job", {"models": ["chain_4.onnx", "add.tflite"]}),
        ("only for the CPU", {"runtime": "onnxruntime", "device": "GPU"}),
        ("did you mean 'side'", {"models": ["chain_4.onnx"], "dimensions": {"sides": 4}}),
        ("keeps its weights in others", {"models": ["split.onnx"]}),
    ],
)
def test_what_cannot_be_calibrated_is_refused_at_once(sqlite_server, calibrated, words, job):
    sqlite_server.put("split.onnx", awkward.onnx_with_external_data()[0])
    assert words in problem(sqlite_server.http.post("/jobs", json={"kind": "calibrate", **job}), 422)


@pytest.mark.parametrize("name", ["grid/float32/96", "grid/uint8/32", "grid/hybrid/encoder-8"])
def test_the_nodes_that_are_read_without_a_run_are_those_that_run(read, name):
    found = measured(name)
    assert (found.skipped, len(found.calibration.wholes)) == ([], 3)
    timed = [each.features for each in found.calibration.operators]
    assert sorted(timed) == sorted(each for _, each in read(GRID[name]()))


def test_each_unweighted_operator_of_the_grid_has_a_size(read):
    assert all(each.can_be_priced for _, each in read(GRID["grid/float32/unweighted"]()))


@pytest.mark.parametrize("name", ["grid/float32/weighted", "grid/uint8/weighted", "grid/float32/unweighted"])
def test_a_single_operator_of_the_grid_reads_and_writes_as_inside_a_model(name):
    """An input is in no cache, and the runtime does not free a result that has no reader."""
    graph = protobuf.read(GRID[name]()).graph
    timed = [node for node in graph.node if not node.name.startswith(AID)]
    read = {each for node in graph.node for each in node.input} | {graph.output[0].name}
    assert {each for node in timed for each in node.output} <= read
    assert not {each for node in timed for each in node.input} & {each.name for each in graph.input}


def test_the_nodes_that_only_aid_the_grid_are_not_stored(monkeypatch):
    net = Network("float32")
    net.apply("Tanh", x := net.inner([4, 8]))
    model = net.build(net.apply("Exp", x))
    monkeypatch.setitem(GRID, "grid/two", lambda: model)
    found = measured("grid/two")
    assert sorted(each.features.type for each in found.calibration.operators) == ["Exp", "Tanh"]
    assert not found.skipped


@pytest.mark.parametrize(
    ("opset", "axis", "variant"),
    [(13, -1, ("", 5)), (13, 2, ("", 5)), (13, 1, ("transposed", 3)), (11, 1, ("", 15))],
)
def test_a_softmax_that_has_to_move_its_axis_is_a_class_of_its_own(read, opset, axis, variant):
    model = awkward.onnx_model(
        f"net (float[2, 3, 5] x) => (float[2, 3, 5] y) {{y = Softmax<axis = {axis}>(x)}}"
    )
    model.opset_import[0].version = opset
    assert [(each.variant, each.depth) for _, each in read(model.SerializeToString())] == [variant]


def test_the_rows_of_a_window_that_lie_in_the_padding_are_not_priced(read):
    net = Network("float32")
    model = net.build(net.convolve(net.input([1, 32, 2, 40]), 32, 5))
    ((facts, each),) = (pair for pair in read(model) if "Conv" in pair[0].type)
    rows = 2 if facts.type == "nchwc.Conv" else 5  # Not every CPU has the blocked kernels.
    assert (facts.macs, each.macs, each.window) == (32 * 80 * 25, 32 * 80 * 5 * rows, 5 * rows)


def test_a_server_that_rewrites_models_in_another_way_refuses_to_predict(read):
    found, asked = measured(name := "grid/float32/32").calibration, PredictionRequest(model="m", **ONNX)
    operators = read(GRID[name]())
    assert predict(asked, operators, {Device.CPU: [found]}, {}, kernels.rewriter()).coverage == 1
    elsewhere = found.model_copy(update={"rewriter": "onnxruntime 1 on aarch64"})
    with pytest.raises(InvalidError, match="calibrated with onnxruntime 1 on aarch64"):
        predict(asked, operators, {Device.CPU: [elsewhere, found]}, {}, kernels.rewriter())


def test_shapes_that_follow_from_shapes_are_sized_and_those_from_values_are_not(read):
    text = """net (float[rows, columns] x) => (float[?, ?] y, float[?, ?] z) {
        shape = Shape(x)  tiled = Tile(x, shape)  y = Tanh(tiled)
        at = NonZero(x)  real = Cast<to = 1>(at)  z = Exp(real)}"""
    found = {facts.type: (facts, each) for facts, each in read(parsed(text), x=[2, 3])}
    assert found["Tanh"][0].outputs[0].shape == [4, 9]
    assert {kind for kind, (_, each) in found.items() if not each.can_be_priced} == {"NonZero", "Cast", "Exp"}


def test_a_branch_has_no_price_even_with_large_weights_inside(read):
    model = awkward.onnx_model("""net (bool flag, float[1, 64] x) => (float[1, 64] y) {y = If(flag) <
        then_branch = a () => (float[1, 64] p) {p = MatMul(x, w)},
        else_branch = b () => (float[1, 64] q) {q = Neg(x)}>}""")
    inner = awkward.onnx_model("g () => (float w) {}", w=np.ones((64, 64), np.float32)).graph.initializer
    model.graph.node[0].attribute[0].g.initializer.extend(inner)
    assert [(each.type, each.can_be_priced) for _, each in read(model.SerializeToString())] == [("If", False)]


def test_a_model_with_an_operator_that_has_no_size_is_not_sent_to_a_calibration(read):
    operators = read(parsed("net (float[3] x) => (int64[1, ?] z) {y = Relu(x)  z = NonZero(y)}"))
    found = measured("grid/float32/32").calibration
    answer = predict(
        PredictionRequest(model="m", **ONNX), operators, {Device.CPU: [found]}, {}, found.rewriter
    )
    (notice,) = (each for each in answer.warnings if each.code == "unknown_operators")
    assert notice.message.endswith("run the model, since no calibration can price them all")


def test_an_empty_cache_is_read_as_a_job_would_run_it(read):
    text = "net (float[past_length] past, float[3] x) => (float[?] y) {y = Concat<axis = 0>(past, x)}"
    assert read(parsed(text))[0][0].outputs[0].shape == [3]


def test_shapes_that_do_not_fit_each_other_are_refused(read):
    with pytest.raises(InvalidError, match=r"with the shapes \[\[3\], \[4\]\]"):
        read(parsed("net (float[a] x, float[b] y) => (float[?] z) {z = Add(x, y)}"), x=[3], y=[4])
