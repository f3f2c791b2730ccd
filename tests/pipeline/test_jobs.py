import json
import re
import subprocess
import sys

import pytest
from PIL import Image

from benchmarks.networks import accumulators, detector
from tests.support import awkward, looping, models
from tests.support.programs import ROOT
from tests.support.server import codes, problem

NET = "mobilenet_int8.tflite"


@pytest.fixture(scope="module")
def stocked(sqlite_server):
    sqlite_server.put("states.tflite", accumulators(3, 64))
    sqlite_server.put("counting_decoder.tflite", looping.counting_decoder())
    sqlite_server.put("growing.onnx", looping.growing_decoder())
    return sqlite_server


def tips(result):
    return {each["tip"]: each for each in result["pipeline"]["tips"]}


def test_an_empty_pipeline_says_what_it_chose_and_its_stages_make_up_the_headline(server):
    report = server.run(model=NET, pipeline={}, iterations=20)
    result = report["result"]
    assert sum(each["mean_ms"] for each in result["stages"].values()) == pytest.approx(result["mean_ms"])
    assert "resize (frame [480, 640])" in result["pipeline"]["preprocess"][0]
    assert "top_k (axis -1, k 5)" in result["pipeline"]["postprocess"][0]
    assert (result["feeds"][0]["source"], tips(result)["state"]["reason"]) == (
        "pipeline",
        "the pipeline has no state",
    )
    assert "postprocess" in server.http.get(f"/reports/{report['id']}?format=markdown").text
    assert server.http.post("/jobs", json=report["job"] | {"iterations": 1}).is_success


@pytest.mark.parametrize(
    ("asked", "applied"),
    [({"io": "naive"}, []), ({"tips": "state"}, ["state"]), ({"tips": ["views", "threads"]}, ["views"])],
)
def test_named_tips_are_used_alone_and_the_flags_say_what_happened(stocked, asked, applied):
    result = stocked.result(model="states.tflite", pipeline=asked, iterations=3)
    assert [tip for tip, each in tips(result).items() if each["applied"]] == applied
    assert {each["copied"] for each in result["pipeline"]["state"]} == {"state" not in applied}
    assert (result["outputs_reused"], result["outputs_on_device"]) == ("views" in applied, False)
    assert (result["delegation"]["delegate"], result["outputs"][1]["name"]) == ("XNNPACK", "state_out_0")


@pytest.mark.slow
def test_the_command_compares_and_gives_each_tips_saving_or_why_it_has_none(stocked, tmp_path):
    (path := tmp_path / "heads.tflite").write_bytes(detector(64))
    report = json.loads(
        stocked.command(
            "run", path, "--io", "compare", "--iterations", 5, "--json", "--server", stocked.url
        ).stdout
    )
    assert report["result"]["pipeline"]["comparison"]["outputs_agree"]
    measured = {tip for tip, each in tips(report["result"]).items() if each["saving_interval_ms"]}
    assert measured - {"threads"} == {"facts", "views", "fusion"}
    shown = stocked.command("report", report["id"], "--server", stocked.url).stdout
    assert all(words in shown for words in ("detect", "agree", "no state", "outside inference"))


def test_a_decode_loop_reports_its_tokens_and_their_rate(stocked):
    for name in ("counting_decoder.tflite", "growing.onnx"):
        report = stocked.run(
            model=name, pipeline={"decode": {"prompt": [4, 1], "tokens": 9}, "tips": []}, iterations=25
        )
        decode = report["result"]["pipeline"]["decode"]
        assert (decode["tokens"], codes(report)) == (looping.counted([4, 1], 9), set())
        assert min(decode["time_to_first_token_ms"], decode["tokens_per_s"]) > 0
    assert [each["copied"] for each in report["result"]["pipeline"]["state"]] == [False]


def test_a_model_that_the_compiled_model_refuses_keeps_its_state_by_copies(stocked):
    stocked.put("kept.tflite", looping.with_a_string())
    result = stocked.result(model="kept.tflite", pipeline={"tips": "state"}, iterations=2)
    assert "refuses it" in result["pipeline"]["state"][0]["reason"]


@pytest.mark.slow
def test_a_comparison_times_the_whole_step_and_history_keeps_it_apart(stocked):
    plain = {"model": "states.tflite"}
    piped = plain | {"pipeline": {"io": "naive"}}
    result = stocked.result(name="piped", baseline=plain, candidate=piped, max_time_s=1)
    assert result["candidate"]["pipeline"]["io"] == "naive"
    assert result["change_pct"] > 0
    stocked.run(name="piped", iterations=2, **plain)
    assert len(stocked.http.get("/history?name=piped").json()["series"]) == 2


@pytest.mark.parametrize(
    ("model", "pipeline", "said"),
    [
        (NET, {"postprocess": {"op": "argmax", "output": "probabilitis"}}, "did you mean 'probabilities'"),
        (NET, {"postprocess": {"op": "argmax", "axis": 2}}, "argmax needs an axis 2, but 'probabilities' is int8"),
        (NET, {"postprocess": {"op": "top_k", "k": 101}}, "at least 101 values"),
        (NET, {"postprocess": ["argmax", "softmax"]}, "softmax cannot follow"),
        (NET, {"postprocess": "detect"}, "5 + classes"),
        (NET, {"postprocess": {"op": "argmax", "k": 2}}, "`k` is for top_k"),
        (NET, {"postprocess": "os.system"}, "postprocess[0].op: must be"),
        (NET, {"preprocess": {"op": "normalize", "mean": [1, 2]}}, "one for each channel"),
        (NET, {"io": "naive", "tips": "views"}, "leave one of them out"),
        (NET, {"decode": {}}, "an input of tokens"),
        (NET, {"state": "yes"}, "pipeline.state: must be 'auto'"),
        ("states.tflite", {"preprocess": "resize"}, "one picture of 1, 3 or 4 channels, but 'x' is float32 [1, 1]"),
        ("states.tflite", {"preprocess": "quantize"}, "a tensor with a scale"),
        ("states.tflite", {"preprocess": {"op": "constant", "input": "state_in_0"}}, "fed by the loop"),
        ("states.tflite", {"state": {"output": "y", "input": "state_in_0"}},
         "'y' is float32 [1, 1], but the input 'state_in_0' takes float32 [1, 64]"),
        ("counting_decoder.tflite", {"decode": {"tokens": 9}}, "'mask' allows 12 positions"),
        ("counting_decoder.tflite", {"decode": {"prompt": [11]}}, "tokens below 11"),
    ],
)  # fmt: skip
def test_what_does_not_fit_is_refused_with_the_tensor_and_the_expectation(stocked, model, pipeline, said):
    assert said in problem(stocked.http.post("/jobs", json={"model": model, "pipeline": pipeline}), 422)


@pytest.mark.slow
def test_the_techniques_in_the_manual_run(tmp_path):
    (tmp_path / "classifier_int8.tflite").write_bytes(models.standard()[NET])
    (tmp_path / "recurrent.tflite").write_bytes(accumulators(1, 256))
    Image.new("RGB", (64, 48), "teal").save(tmp_path / "cat.png")
    blocks = re.findall("```python\n(.*?)```", (ROOT / "docs/faster-io.md").read_text(), re.DOTALL)
    code = "\n".join([*blocks, "print(best == found[0][0], set(state.tolist()))"])
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "True {10.0}\n", done.stderr


def test_no_buffers_are_exchanged_where_an_output_would_outgrow_its_own(sqlite_server):
    sqlite_server.put("outgrowing.tflite", awkward.growing_output())
    report = sqlite_server.run(
        model="outgrowing.tflite", inputs={"rows": {"value": 512}}, pipeline={}, iterations=3
    )
    assert report["result"]["outputs"][0]["shape"] == [512, 1024]
    assert not tips(report["result"])["state"]["applied"]
    assert "while the model runs" in tips(report["result"])["state"]["reason"]
