import importlib.util

import pytest

from tests.support import awkward
from tests.support.scenarios import config


def test_one_sweep_covers_both_runtimes(numpy1):
    sweep = {"runtime": ["litert", "tflite-runtime"], "threads": [1, 2]}
    results = [
        run["result"]
        for run in numpy1.result(model="mobilenet_float.tflite", iterations=3, sweep=sweep)["runs"]
    ]
    assert [(each["runtime"]["name"], each["threads"]) for each in results] == [
        (runtime, threads) for runtime in sweep["runtime"] for threads in sweep["threads"]
    ]
    assert results[2]["runtime"]["version"] == "2.14.0"
    assert all(each["delegation"]["share"] > 0.9 for each in results)


def test_it_takes_signatures_shapes_and_delegates(numpy1):
    job = {"runtime": "tflite-runtime", "iterations": 1}
    result = numpy1.result(
        model="signatures.tflite", signature="decode", inputs={"decode_x": {"shape": [5, 6]}}, **job
    )
    assert result["outputs"][0]["shape"] == [5, 6]
    assert numpy1.result(model="residual.tflite", device="NPU", **job)["delegation"]["share"] == 0.25


def test_the_other_runtimes_work_beside_it_as_in_the_docker_image(numpy1):
    numpy1.put("net.onnx", awkward.onnx_embedding().SerializeToString())
    assert numpy1.run(**config("net.onnx", "residual.tflite", minimum_subgraph_size=1))["passed"]


@pytest.mark.skipif(importlib.util.find_spec("tflite_runtime") is not None, reason="the extra is installed")
def test_without_the_extra_the_job_says_how_to_install_it(sqlite_server):
    error = sqlite_server.run(model="add.tflite", runtime="tflite-runtime")["error"]
    assert error["code"] == "runtime_missing"
    assert "pip install '.[tflite-runtime]'" in error["message"]
