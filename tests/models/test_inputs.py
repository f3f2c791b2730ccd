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
def test_indices_stay_within_their_table_through_casts_reshapes_and_sums(bench, dtype, offset, fill, values):
    (feed,) = run(bench, awkward.indirect_lookup(dtype, offset), fill=fill)["result"]["feeds"]
    assert feed["values"] == f"{values}, as it indexes 7 entries in EMBEDDING_LOOKUP"


def test_a_range_of_the_jobs_own_wins_and_its_failure_names_the_valid_one(bench):
    error = run(bench, awkward.indirect_lookup(), inputs={"ids": {"range": [0, 99]}})["error"]
    assert "keep 'ids' from 0 to 6" in error["message"]


@pytest.mark.parametrize("fill", ["zeros", "random"])
def test_a_step_is_never_zero(bench, fill):
    assert run(bench, awkward.stepping(), fill=fill)["result"]["outputs"][0]["shape"] == [12]


@pytest.mark.parametrize("dtype", ["bool", "string", "float16", "int16", "uint32", "float64"])
def test_every_plain_type_is_generated(bench, dtype):
    result = run(bench, awkward.echo(dtype), fill="random")["result"]
    assert result["outputs"] == [{"name": result["outputs"][0]["name"], "shape": [6], "dtype": dtype}]


def test_a_string_takes_text_and_a_number_does_not(bench):
    assert (
        run(bench, awkward.echo("string"), inputs={"x": {"text": "día"}})["result"]["feeds"][0]["values"]
        == "all 'día'"
    )
    response = bench.http.post("/jobs", json={"model": "add.tflite", "inputs": {"x": {"text": "1"}}})
    assert "`text` is for strings" in problem(response, 422)


def test_a_dynamic_size_that_breaks_the_model_is_named(bench):
    assert (
        "'image' [1, -1, -1, 3] ran as [1, 1, 1, 3], so set its `shape`"
        in run(bench, awkward.pooled())["error"]["message"]
    )
    result = run(bench, awkward.pooled(), inputs={"image": {"shape": [1, 10, 10, 3]}})["result"]
    assert (result["outputs"][0]["shape"], result["feeds"][0]["shape_from"]) == ([4, 25, 3], "job")


def test_a_model_that_xnnpack_refuses_runs_without_it_and_says_so(bench):
    bench.put("shape.npy", models.npy(np.array([6, 0])), "files")
    job = {"inputs": {"shape": {"file": "shape.npy"}}}
    report = run(bench, awkward.dynamic_inside(), **job)
    assert codes(report) == {"without_xnnpack"}
    assert (report["result"]["outputs"][0]["shape"], report["result"]["delegation"]["share"]) == ([6, 0], 0)
    assert run(bench, awkward.dynamic_inside(), xnnpack=True, **job)["status"] == "failed"


def test_xnnpack_can_be_left_out(bench):
    shares = [
        bench.result(model="conv_chain_10.tflite", iterations=1, xnnpack=on)["delegation"]["share"]
        for on in (None, False)
    ]
    assert shares == [1, 0]


def test_a_later_signature_has_its_delegation_too(bench):
    assert (
        bench.result(model="signatures.tflite", signature="decode", iterations=1)["delegation"]["share"] == 1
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
def test_a_missing_operator_is_named_at_upload_and_in_the_error(bench, operator, code, fix):
    (warning,) = bench.put("needy.tflite", awkward.custom(operator))["warnings"]
    for notice in (warning, bench.run(model="needy.tflite")["error"]):
        assert notice["code"] == code
        assert operator in notice["message"]
        assert fix in notice["message"]


def test_variable_tensors_carry_state_unless_reset(bench):
    carried, reset = (run(bench, awkward.recurrent(), warmup=1, reset_state=on) for on in (False, True))
    assert (carried["result"]["outputs"][0]["shape"], codes(carried)) == ([3], {"state_carried"})
    assert (reset["result"]["outputs"][0]["shape"], codes(reset)) == ([1], set())


def test_resource_variables_run_and_cannot_be_reset(bench):
    assert codes(run(bench, models.wears_out(100))) == {"state_carried"}
    response = bench.http.post("/jobs", json={"model": "awkward.tflite", "reset_state": True})
    assert "first_call_ms" in problem(response, 422)


def test_sparse_weights_run(bench):
    assert run(bench, awkward.sparse())["passed"]
    session = litert.load(Load(awkward.sparse()))
    session.write(0, np.zeros((4, 4), np.float32))
    session.invoke()
    assert (session.read(0) == np.eye(4)).all()


def test_weights_past_the_flatbuffer_run_whole_and_split(bench, tmp_path):
    assert run(bench, awkward.weights_behind(networks.conv_chain(2)))["result"]["delegation"]["share"] == 1
    bench.put("behind.tflite", awkward.weights_behind(models.residual()))
    job = config("behind.tflite", workers=[CPU, NPU], minimum_subgraph_size=1, verify_outputs=True)
    assert bench.result(**job)["models"][0]["outputs_verified"]
    (tmp_path / "m").write_bytes(awkward.weights_behind(awkward.indirect_lookup()))
    assert tflite_facts.facts(tmp_path / "m").inputs[0].valid_range.high == 6


def test_a_scenario_takes_inputs_for_each_model(bench):
    bench.put("pooled.tflite", awkward.pooled())
    sized = {"graph": "residual.tflite", "inputs": {"x": {"shape": [3, 64]}}}
    job = config(
        {"graph": "pooled.tflite", "inputs": {"image": {"shape": [1, 5, 5, 3]}}},
        sized,
        workers=[CPU, NPU],
        minimum_subgraph_size=1,
        verify_outputs=True,
    )
    assert [model["outputs_verified"] for model in bench.result(**job)["models"]] == [True, True]
    response = bench.http.post("/jobs", json=config({"graph": "add.tflite", "inputs": {"y": {"value": 1}}}))
    assert problem(response, 422).startswith("models[0]: inputs: the model has no input 'y'")
