import csv
import json
import os

import numpy as np
import pytest

from app.analysis.attribution import attribute
from app.analysis.profiles import completed
from app.models.operators import macs
from app.models.tflite import networks
from app.runtimes.litert.compiled import Compiled
from app.runtimes.protocol import Load
from benchd.catalog import Quantization, TensorShape
from benchd.profile import OperatorTime, Profile
from tests.support import awkward, models
from tests.support.programs import CORPUS
from tests.support.server import codes, problem


def profiled(server, content, level="detailed", **job):
    model = content if isinstance(content, str) else "sha256:" + server.put("profiled", content)["sha256"]
    report = server.run(model=model, iterations=1, profiling_level=level, **job)
    assert "profile_failed" not in codes(report), report["warnings"]
    return server.http.get(f"/reports/{report['id']}/profile").json() | {"id": report["id"]}


def found(profile):
    return {finding["code"]: finding for finding in profile["findings"]}


def test_each_level_adds_to_the_one_before(server):
    assert "`profiling_level` set to" in profiled(server, "conv_chain_10.tflite", "off")["detail"]
    basic, moderate = (profiled(server, "conv_chain_10.tflite", level) for level in ("BASIC", "moderate"))
    life = ["load", "create", "allocate", "first_run", "tear_down"]
    assert ([each["name"] for each in basic["phases"]], basic["partitions"]) == (life, [])
    assert [each["name"] for each in moderate["phases"]] == [
        *life[:4],
        "input_copy",
        "inference",
        "output_copy",
        "tear_down",
    ]
    assert ([each["operators"] for each in moderate["partitions"]], moderate["operators"]) == (
        [list(range(10))],
        [],
    )


@pytest.mark.slow
def test_a_planted_layer_ranks_first_under_its_own_name_and_no_event_is_lost(sqlite_server):
    profile = profiled(sqlite_server, networks.conv_chain(100, size=16, heavy=57))
    operators = profile["operators"]
    assert [each["index"] for each in operators] == list(range(100))
    assert all(len(each["kernels"]) == 1 and each["min"] <= each["mean"] <= each["max"] for each in operators)
    heavy = max(operators, key=lambda each: each["min"])
    assert (heavy["index"], heavy["type"], heavy["name"], heavy["macs"]) == (
        57,
        "CONV_2D",
        "conv57",
        16**4 * 81,
    )
    assert heavy["bytes"] == 4 * (2 * 16**3 + 16 * 81 * 16 + 16)
    assert (profile["tied_share"], sum(each["share"] for each in operators)) == (1, pytest.approx(1))
    assert profile["inference_us"] == pytest.approx(
        sum(each["mean"] for each in operators) + profile["unattributed_us"]
    )


def test_shapes_and_macs_are_those_of_the_resized_model(sqlite_server):
    last = profiled(sqlite_server, "conv_chain_10.tflite", inputs={"image": {"shape": [2, 40, 8, 16]}})[
        "operators"
    ][-1]
    assert (last["outputs"][0]["shape"], last["macs"]) == ([2, 40, 8, 16], 2 * 40 * 8 * 16 * 9 * 16)


def test_the_profiler_runs_the_threads_and_the_kernels_asked_for():
    before = len(os.listdir("/proc/self/task"))  # noqa: PTH208
    compiled = Compiled(Load(networks.conv_chain(2), threads=3))
    assert len(os.listdir("/proc/self/task")) == before + 2  # noqa: PTH208
    compiled.close()
    assert [
        event.tag
        for event in Compiled(Load(networks.conv_chain(1), default_delegate=False), traced=True).trace()
        if event.type == 2
    ] == ["CONV_2D"]


@pytest.mark.parametrize(
    ("content", "job", "types"),
    [
        (awkward.recurrent(), {}, ["RNN", "CAST", "RESHAPE", "FILL"]),
        (awkward.echo("string"), {}, ["RESHAPE"]),
        (models.two_signatures(), {"signature": "decode"}, ["MUL"]),
        (models.endless(), {"fill": "ones"}, ["WHILE"]),
        (
            awkward.growing_output(),
            {"inputs": {"rows": {"value": 512}}},
            ["ADD", "CONCATENATION", "TILE", "SOFTMAX", "ADD"],
        ),
    ],
    ids=["variable tensors", "strings", "signature", "loop", "growing output"],
)
def test_what_the_profiler_cannot_show_is_timed_in_slices(sqlite_server, content, job, types):
    profile = profiled(sqlite_server, content, **job)
    assert [each["type"] for each in profile["operators"]] == types
    assert "cut out and run alone" in profile["method"]


def test_a_profile_that_fails_leaves_the_timings(sqlite_server):
    sqlite_server.put("worn.tflite", models.wears_out(3))
    report = sqlite_server.run(model="worn.tflite", warmup=0, iterations=1, profiling_level="detailed")
    assert (report["passed"], "profile_failed" in codes(report)) == (True, True)


def test_findings_name_edge_conversions_operators_off_the_delegate_and_denormals(sqlite_server):
    def build(graph):
        shape, scale = [1, 50_000], Quantization(scales=[0.1], zero_points=[0], axis=0)
        graph.operator(
            "QUANTIZE", [graph.input("x", shape)], [small := graph.tensor("=small", shape, "int8", scale)]
        )
        x = awkward.apply(graph, "LOG_SOFTMAX", [awkward.apply(graph, "DEQUANTIZE", [small], shape)], shape)
        tiny = graph.constant("tiny", np.full(shape, 1e-40, np.float32))
        return awkward.apply(graph, "MUL", [x, tiny], shape, options="MulOptions")

    profile = profiled(sqlite_server, awkward.single(build))
    findings = found(profile)
    assert [
        findings[code]["operators"] for code in ("edge_conversion", "off_delegate", "denormal_weights")
    ] == [[0], [2], [3]]
    assert "splits its part into 2" in findings["off_delegate"]["message"]
    assert all(each["advice"] for each in findings.values())
    rows = list(
        csv.DictReader(
            sqlite_server.http.get(f"/reports/{profile['id']}/profile?format=csv").text.splitlines()
        )
    )
    assert (rows[0]["name"], rows[0]["inputs"], float(rows[2]["mean"])) == (
        "'=small",
        "float32[1,50000]",
        profile["operators"][2]["mean"],
    )


def test_an_operator_far_slower_than_its_kind_is_found():
    inputs = [TensorShape(name="", shape=[], dtype="int8")]
    operators = [
        OperatorTime(index=at, type="CONV_2D", mean=mean, macs=work, inputs=inputs)
        for at, (mean, work) in enumerate([(10, 100), (12, 100), (90, 1000), (8, 10)])
    ]
    findings = completed(Profile(level="detailed", method="", operators=operators)).findings
    assert [(each.code, each.operators) for each in findings] == [
        ("heaviest", [2, 1, 0]),
        ("slow_per_mac", [3]),
    ]


def test_the_views_agree(sqlite_server):
    profile = profiled(sqlite_server, "mobilenet_int8.tflite")
    route = f"/reports/{profile['id']}"
    totals = list(
        csv.DictReader(sqlite_server.http.get(f"{route}/profile?format=csv&by=type").text.splitlines())
    )
    assert sum(int(row["count"]) for row in totals) == len(profile["operators"])
    slices = [
        each
        for each in sqlite_server.http.get(f"{route}/trace").json()["traceEvents"]
        if each["ph"] == "X" and each["tid"] == 2
    ]
    assert slices[-1]["ts"] + slices[-1]["dur"] == pytest.approx(
        sum(float(row["mean"]) for row in totals), abs=0.1
    )
    text = sqlite_server.command("report", profile["id"], "--profile", "--server", sqlite_server.url).stdout
    assert all(each["name"] in text for each in profile["operators"] if each["name"])
    assert (
        json.loads(
            sqlite_server.command(
                "report", profile["id"], "--profile", "--json", "--server", sqlite_server.url
            ).stdout
        )["types"]
        == profile["types"]
    )


def test_each_run_of_a_sweep_has_its_own(sqlite_server):
    report = sqlite_server.run(
        iterations=1, profiling_level="detailed", sweep={"model": ["residual.tflite", "add.tflite"]}
    )
    route = f"/reports/{report['id']}/profile"
    assert [
        len(sqlite_server.http.get(route, params={"run": run}).json()["operators"]) for run in (0, 1)
    ] == [12, 1]
    assert "run 2" in problem(sqlite_server.http.get(route, params={"run": 2}), 409)


def test_onnx_nodes_are_tied_to_the_model_through_fusion(sqlite_server):
    text = """net (float[1, 16, 32, 32] x) => (float[1, 16, 32, 32] y)
        {a = Conv<pads=[1,1,1,1]>(x, w)  b = Relu(a)  y = Softmax(b)}"""
    model = awkward.onnx_model(text, w=np.full((16, 16, 3, 3), 1e-40, np.float32))
    profile = profiled(sqlite_server, model.SerializeToString())
    tied = {each["index"]: each for each in profile["operators"] if each["index"] is not None}
    assert {index: each["type"] for index, each in tied.items()} == {0: "Conv", 2: "Softmax"}
    assert (tied[0]["macs"], found(profile)["denormal_weights"]["operators"]) == (16 * 32 * 32 * 16 * 9, [0])


CONV, GEMM = "Convolution (NHWC, F32) IGEMM", "Fully Connected (NC, F32) GEMM"


@pytest.mark.parametrize(
    ("operators", "kernels", "owners"),
    [
        (["PAD", "CONV_2D", "RELU", "CONV_2D"], [CONV, GEMM], [1, 3]),
        (["FULLY_CONNECTED", "ADD"], ["Convert (NC)", GEMM, "Add (ND)", "Clamp (NC)"], [0, 0, 1, 1]),
        (["CONV_2D", "RELU", "RELU6", "CONV_2D"], [CONV, "Clamp (NC)", CONV], [0, None, 3]),
        (
            ["CONV_2D", "STABLEHLO_COMPOSITE", "ADD"],
            [CONV, "Multiply (ND)", "Softmax", "Add (ND)"],
            [0, 1, 1, 2],
        ),
        (["CONV_2D", "CONV_2D"], [CONV], [None]),
    ],
    ids=["fused", "helpers", "doubt", "composite", "too few"],
)
def test_a_kernel_is_tied_only_where_that_is_certain(operators, kernels, owners):
    assert attribute(operators, kernels) == owners


@pytest.mark.parametrize("first", [[7, 2, 3], [7, 3, 2]])
def test_a_matrix_product_has_the_same_macs_transposed(first):
    assert macs("BATCH_MATMUL", [first, [7, 3, 5]], [7, 2, 5]) == 7 * 2 * 5 * 3


@pytest.mark.corpus
@pytest.mark.parametrize("name", ["retinaface_mbv2_quant_160", "blazeface_short_fp16"])
@pytest.mark.slow
def test_public_networks_are_tied_to_their_own_operators(sqlite_server, name):
    assert profiled(sqlite_server, (CORPUS / "models" / f"{name}.tflite").read_bytes())["tied_share"] > 0.95
