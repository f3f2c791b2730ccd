import numpy as np
import pytest

from app.models.tflite import facts as tflite_facts
from app.models.tflite import networks
from app.runtimes.litert import adapter as litert
from app.runtimes.protocol import Load
from tests.support import awkward, models
from tests.support.scenarios import CPU, NPU, config
from tests.support.server import codes, problem


def run(server, content, **job):
    return server.run(
        model="sha256:" + server.put("awkward.tflite", content)["sha256"], **{"iterations": 2, **job}
    )


@pytest.mark.parametrize(
    ("dtype", "offset", "fill", "values"),
    [
        ("float32", 0, "random", "random from 0 to 6"),
        ("uint8", 0, "random", "random from 0 to 6"),
        ("int64", 2, "random", "random from -2 to 4"),
        ("int32", -3, "zeros", "all 3"),
    ],
)
def test_indices_stay_within_their_table_through_casts_reshapes_and_sums(
    sqlite_server, dtype, offset, fill, values
):
    (feed,) = run(sqlite_server, awkward.indirect_lookup(dtype, offset), fill=fill)["result"]["feeds"]
    assert feed["values"] == f"{values}, as it indexes 7 entries in EMBEDDING_LOOKUP"


def test_a_range_of_the_jobs_own_wins_and_its_failure_names_the_valid_one(sqlite_server):
    error = run(sqlite_server, awkward.indirect_lookup(), inputs={"ids": {"range": [0, 99]}})["error"]
    assert "keep 'ids' from 0 to 6" in error["message"]


@pytest.mark.parametrize("fill", ["zeros", "random"])
def test_a_step_is_never_zero(sqlite_server, fill):
    assert run(sqlite_server, awkward.stepping(), fill=fill)["result"]["outputs"][0]["shape"] == [12]


@pytest.mark.parametrize("dtype", ["bool", "string", "float16", "int16", "uint32", "float64"])
def test_every_plain_type_is_generated(sqlite_server, dtype):
    result = run(sqlite_server, awkward.echo(dtype), fill="random")["result"]
    assert result["outputs"] == [{"name": result["outputs"][0]["name"], "shape": [6], "dtype": dtype}]


def test_a_string_takes_text_and_a_number_does_not(sqlite_server):
    assert (
        run(sqlite_server, awkward.echo("string"), inputs={"x": {"text": "día"}})["result"]["feeds"][0][
            "values"
        ]
        == "all 'día'"
    )
    response = sqlite_server.http.post("/jobs", json={"model": "add.tflite", "inputs": {"x": {"text": "1"}}})
    assert "`text` is for strings" in problem(response, 422)


def test_a_dynamic_size_that_breaks_the_model_is_named(sqlite_server):
    assert (
        "'image' [1, -1, -1, 3] ran as [1, 1, 1, 3], so set its `shape`"
        in run(sqlite_server, awkward.pooled())["error"]["message"]
    )
    result = run(sqlite_server, awkward.pooled(), inputs={"image": {"shape": [1, 10, 10, 3]}})["result"]
    assert (result["outputs"][0]["shape"], result["feeds"][0]["shape_from"]) == ([4, 25, 3], "job")


def test_a_model_that_xnnpack_refuses_runs_without_it_and_says_so(sqlite_server):
    sqlite_server.put("shape.npy", models.npy(np.array([6, 0])), "files")
    job = {"inputs": {"shape": {"file": "shape.npy"}}}
    report = run(sqlite_server, awkward.dynamic_inside(), **job)
    assert codes(report) == {"without_xnnpack", "empty_tensor"}
    assert (report["result"]["outputs"][0]["shape"], report["result"]["delegation"]["share"]) == ([6, 0], 0)
    assert run(sqlite_server, awkward.dynamic_inside(), xnnpack=True, **job)["status"] == "failed"


def test_xnnpack_can_be_left_out(sqlite_server):
    shares = [
        sqlite_server.result(model="conv_chain_10.tflite", iterations=1, xnnpack=on)["delegation"]["share"]
        for on in (None, False)
    ]
    assert shares == [1, 0]


def test_a_later_signature_has_its_delegation_too(sqlite_server):
    assert (
        sqlite_server.result(model="signatures.tflite", signature="decode", iterations=1)["delegation"][
            "share"
        ]
        == 1
    )


@pytest.mark.parametrize(
    ("operator", "code", "fix"),
    [
        ("FlexAddV2", "needs_flex", "SELECT_TF_OPS"),
        ("edgetpu-custom-op", "needs_edgetpu", "libedgetpu"),
        ("ethos-u", "needs_vendor_device", "Ethos-U"),
        ("MyOwnOp", "custom_operator", "export it without"),
    ],
)
def test_a_missing_operator_is_named_at_upload_and_in_the_error(sqlite_server, operator, code, fix):
    (warning,) = sqlite_server.put("needy.tflite", awkward.custom(operator))["warnings"]
    for notice in (warning, sqlite_server.run(model="needy.tflite")["error"]):
        assert notice["code"] == code
        assert operator in notice["message"]
        assert fix in notice["message"]


def test_variable_tensors_carry_state_unless_reset(sqlite_server):
    carried, reset = (
        run(sqlite_server, awkward.recurrent(), warmup=1, reset_state=on) for on in (False, True)
    )
    assert (carried["result"]["outputs"][0]["shape"], codes(carried)) == ([3], {"state_carried"})
    assert (reset["result"]["outputs"][0]["shape"], codes(reset)) == ([1], set())


def test_resource_variables_run_and_cannot_be_reset(sqlite_server):
    assert codes(run(sqlite_server, models.wears_out(100))) == {"state_carried"}
    response = sqlite_server.http.post("/jobs", json={"model": "awkward.tflite", "reset_state": True})
    assert "first_call_ms" in problem(response, 422)


def test_sparse_weights_run(sqlite_server):
    assert run(sqlite_server, awkward.sparse())["passed"]
    session = litert.load(Load(awkward.sparse()))
    session.write(0, np.zeros((4, 4), np.float32))
    session.invoke()
    assert (session.read(0) == np.eye(4)).all()


def test_weights_past_the_flatbuffer_run_whole_and_split(sqlite_server, tmp_path):
    assert (
        run(sqlite_server, awkward.weights_behind(networks.conv_chain(2)))["result"]["delegation"]["share"]
        == 1
    )
    sqlite_server.put("behind.tflite", awkward.weights_behind(models.residual()))
    job = config("behind.tflite", workers=[CPU, NPU], minimum_subgraph_size=1, verify_outputs=True)
    assert sqlite_server.result(**job)["models"][0]["outputs_verified"]
    (tmp_path / "m").write_bytes(awkward.weights_behind(awkward.indirect_lookup()))
    assert tflite_facts.facts(tmp_path / "m").inputs[0].valid_range.high == 6


def test_a_scenario_takes_inputs_for_each_model(sqlite_server):
    sqlite_server.put("pooled.tflite", awkward.pooled())
    sized = {"graph": "residual.tflite", "inputs": {"x": {"shape": [3, 64]}}}
    job = config(
        {"graph": "pooled.tflite", "inputs": {"image": {"shape": [1, 5, 5, 3]}}},
        sized,
        workers=[CPU, NPU],
        minimum_subgraph_size=1,
        verify_outputs=True,
    )
    assert [model["outputs_verified"] for model in sqlite_server.result(**job)["models"]] == [True, True]
    response = sqlite_server.http.post(
        "/jobs", json=config({"graph": "add.tflite", "inputs": {"y": {"value": 1}}})
    )
    assert problem(response, 422).startswith("models[0]: inputs: the model has no input 'y'")
