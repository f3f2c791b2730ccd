import json

import pytest

from app.models.dimensions import sized
from benchd.catalog import TensorInfo
from tests.support import awkward
from tests.support.scenarios import CPU, config
from tests.support.server import codes, problem


@pytest.fixture(scope="module")
def facts(sqlite_server):
    return sqlite_server.put("net.onnx", awkward.onnx_embedding().SerializeToString())


def test_it_runs_with_no_options_and_names_the_dimension_to_set(sqlite_server, facts):
    assert (facts["format"], facts["inputs"][0]["dimension_names"]) == ("onnx", ["batch", "tokens"])
    report = sqlite_server.run(model="net.onnx", fill="random", iterations=3)
    result = report["result"]
    assert (result["runtime"]["name"], result["delegation"], codes(report)) == (
        "onnxruntime",
        None,
        {"dynamic_shape"},
    )
    assert [feed["values"].partition(",")[0] for feed in result["feeds"]] == ["random from 0 to 49", "all 1"]


@pytest.mark.parametrize(
    "job", [{"dimensions": {"tokens": 128, "batch": 2}}, {"inputs": {"ids": {"shape": [2, 128]}}}]
)
def test_a_symbolic_dimension_is_set_in_every_input(sqlite_server, facts, job):
    report = sqlite_server.run(model="net.onnx", iterations=1, **job)
    assert [each["shape"] for each in report["result"]["shapes"]] == [[2, 128], [2, 128]]
    assert (report["result"]["outputs"][0]["shape"], codes(report)) == ([2, 128, 64], set())


def test_a_language_models_mask_covers_its_cache_and_its_new_tokens():
    def tensor(*names):
        shape = {"shape": [1] * len(names), "shape_signature": [-1] * len(names), "dimension_names": names}
        return TensorInfo(name="x", signature_name=None, dtype="int64", quantization=None, **shape)

    tensors = [tensor("seq"), tensor("past_seq"), tensor("total_seq"), tensor("past_seq + 1")]
    assert [size.shape for size in sized(tensors, {}, {})] == [[1], [0], [1], [1]]
    assert [size.shape for size in sized(tensors, {0: [4]}, {"past_seq": 9})] == [[4], [9], [13], [13]]


@pytest.mark.parametrize(
    ("job", "said"),
    [
        ({"dimensions": {"token": 3}}, "did you mean 'tokens'"),
        ({"dimensions": {"tokens": 9}, "inputs": {"ids": {"shape": [1, 4]}}}, "tokens is 9, but 4"),
        ({"sweep": {"xnnpack": [True, False]}}, "for TFLite models"),
        ({"runtime": "litert"}, "use onnxruntime"),
        ({"xnnpack": True}, "for TFLite models"),
        ({"model": "add.tflite", "runtime": "onnxruntime"}, "use litert or tflite-runtime"),
    ],
)
def test_a_misfit_is_refused(sqlite_server, facts, job, said):
    assert said in problem(sqlite_server.http.post("/jobs", json={"model": "net.onnx", **job}), 422)


def test_a_custom_operator_is_named_and_a_fixed_shape_is_kept(sqlite_server):
    model = awkward.onnx_model("net (float[2] x) => (float[2] y) {y = acme.Frobnicate(x)}")
    (warning,) = sqlite_server.put("custom.onnx", model.SerializeToString())["warnings"]
    error = sqlite_server.run(model="custom.onnx")["error"]
    assert warning["code"] == error["code"] == "custom_operator"
    assert "acme.Frobnicate" in error["message"]
    response = sqlite_server.http.post(
        "/jobs", json={"model": "custom.onnx", "inputs": {"x": {"shape": [3]}}}
    )
    assert "it declares [2]" in problem(response, 422)


def test_an_open_rank_and_a_first_axis_that_is_no_batch_are_warned_of_and_a_cast_divisor_is_not_zero(
    sqlite_server,
):
    text = (
        "net (int32[time, batch] x, float[] d) => (int32[time, batch] y) {c = Cast<to=6>(d)  y = Div(x, c)}"
    )
    sqlite_server.put("open.onnx", awkward.onnx_model(text).SerializeToString())
    feeds = sqlite_server.result(model="open.onnx", iterations=1)["feeds"]
    assert [(feed["shape_from"], feed["values"][:5]) for feed in feeds] == [
        ("default", "all 0"),
        ("default", "all 1"),
    ]
    assert sqlite_server.run(model="open.onnx", iterations=1, inputs={"d": {"shape": [1, 1]}})["passed"]


def test_strings_go_in_and_sequences_come_out(sqlite_server):
    text = "net (string[2] x) => (string[2] y, seq(string[2]) z) {y = Identity(x)  z = SequenceConstruct(x, x, x)}"
    sqlite_server.put("strings.onnx", awkward.onnx_model(text).SerializeToString())
    outputs = sqlite_server.result(model="strings.onnx", iterations=1)["outputs"]
    assert [(each["dtype"], each["shape"]) for each in outputs] == [("string", [2]), ("sequence", [3])]


def test_external_data_comes_as_a_part_or_from_beside_the_model(sqlite_server, tmp_path):
    model, weights = awkward.onnx_with_external_data("weights/split.data")
    files = {"model": ("split.onnx", model)}
    assert "no file 'split.data'" in problem(sqlite_server.http.post("/jobs", files=files), 422)
    report = sqlite_server.http.post(
        "/jobs?wait=60", files={**files, "w": ("split.data", weights)}, data={"job": '{"iterations": 1}'}
    ).json()
    assert report["passed"], report["error"]
    assert sqlite_server.run(**report["job"])["passed"]
    short = sqlite_server.http.post("/jobs?wait=60", files={**files, "w": ("split.data", weights[:9])}).json()
    assert short["error"]["code"] == "load_failed"
    assert str(sqlite_server.data_dir) not in short["error"]["message"]

    (tmp_path / "weights").mkdir()
    (tmp_path / "weights" / "split.data").write_bytes(weights)
    (tmp_path / "split.onnx").write_bytes(model)
    done = sqlite_server.command(
        "run",
        tmp_path / "split.onnx",
        "--dim",
        "tokens=7",
        "--iterations",
        1,
        "--json",
        "--server",
        sqlite_server.url,
    )
    assert json.loads(done.stdout)["result"]["outputs"][0]["shape"] == [1, 7, 64]


@pytest.mark.parametrize("location", ["../../benchd.db", "/weights.data", "a\\..\\..\\b"])
def test_external_data_cannot_lie_outside_the_upload(sqlite_server, location):
    response = sqlite_server.http.put(
        "/models/escape.onnx", content=awkward.onnx_with_external_data(location)[0]
    )
    assert "not a file in its own folder" in problem(response, 422)


def test_a_cut_off_file_is_refused(sqlite_server):
    response = sqlite_server.http.put(
        "/models/cut.onnx", content=awkward.onnx_embedding().SerializeToString()[:999]
    )
    assert "cut off" in problem(response, 422)


def test_it_runs_whole_in_a_scenario_beside_a_tflite_model(sqlite_server, facts):
    job = config({"graph": "net.onnx", "dimensions": {"tokens": 8}}, "add.tflite", workers=[CPU, CPU])
    onnx, tflite = sqlite_server.result(**job)["models"]
    assert (onnx["runtime"]["name"], tflite["runtime"]["name"]) == ("onnxruntime", "litert")
    assert (onnx["subgraph_preparation_type"], onnx["subgraphs"][0]["operators"]) == (
        "no_fallback_subgraph",
        2,
    )
    assert onnx["completed"] == onnx["requests"] > 0


@pytest.mark.slow
def test_without_a_runtime_the_upload_says_how_to_install_it(new_server, tmp_path):
    for library in ("onnxruntime", "ai_edge_litert"):
        (tmp_path / f"{library}.py").write_text("raise ModuleNotFoundError('not here')")
    server = new_server(start=False)
    server.environment["PYTHONPATH"] = str(tmp_path)
    response = server.start().http.put(
        "/models/net.onnx", content=awkward.onnx_embedding().SerializeToString()
    )
    assert "pip install '.[onnx]'" in problem(response, 422)
    response = server.http.put("/models/string.tflite", content=awkward.echo("string"))
    assert "pip install '.'," in problem(response, 422)
