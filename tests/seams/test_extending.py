"""A copy of benchd gains a runtime and a model format, each by one module and one line."""

import contextlib
import shutil
from pathlib import Path

import pytest

from tests.support import awkward, models
from tests.support.programs import ROOT
from tests.support.server import Server, until

pytestmark = pytest.mark.slow
ADDITIONS = [
    (
        "idle_runtime.py",
        "runtimes/__init__.py",
        "RUNTIMES = [",
        'Listing("idle", "width", "app.runtimes.idle_runtime"),',
    ),
    (
        "width_format.py",
        "models/__init__.py",
        "FORMATS = [",
        'Format("width", "Width", "app.models.width_format", b"WIDTH"),',
    ),
]


@pytest.fixture(scope="module")
def extended(tmp_path_factory):
    source = tmp_path_factory.mktemp("source")
    for name in ("app", "migrations"):
        shutil.copytree(ROOT / name, source / name)
    shutil.copy(ROOT / "benchd_launcher.py", source)
    for module, table, opening, line in ADDITIONS:
        shutil.copy(Path(__file__).with_name(module), (path := source / "app" / table).parent)
        path.write_text(path.read_text().replace(opening, f"{opening}\n    {line}"))
    with contextlib.closing(Server(tmp_path_factory.mktemp("server"))) as server:
        server.environment["PYTHONPATH"] = f"{source}:{ROOT / 'sdk'}"
        assert server.start().put("eight.width", b"WIDTH 8")["format"] == "width"
        yield server


def test_a_new_format_and_runtime_are_timed_and_profiled(extended):
    report = extended.run(
        model="eight.width", iterations=20, profiling_level="basic", budgets={"p50_ms": 1000}
    )
    result = report["result"]
    assert (report["passed"], result["runtime"]["name"], len(result["iteration_ms"])) == (True, "idle", 20)
    assert result["outputs"][0]["shape"] == [1, 8]
    assert "first_run" in extended.http.get(f"/reports/{report['id']}/profile").text


def test_they_work_in_sweeps_comparisons_and_scenarios(extended):
    assert len(extended.result(model="eight.width", iterations=2, sweep={"threads": [1, 2]})["runs"]) == 2
    side = {"model": "eight.width"}
    assert extended.result(baseline=side, candidate=side, max_time_s=1)["pairs"] >= 1
    scenario = extended.result(
        models=[{"graph": "eight.width"}],
        schedulers=["round_robin"],
        execution_mode="stream",
        running_time_ms=50,
    )
    assert scenario["models"][0]["completed"] > 0


def test_an_onnx_job_runs_without_litert_even_after_a_tflite_job(extended):
    def libraries(**job):
        until(lambda: not extended.job_processes())
        job_id = extended.submit(**job, iterations=500, delay_ms=100)
        until(lambda: "measuring" in (extended.report(job_id)["stage"] or ""))
        paths = {each.path for process in extended.job_processes() for each in process.memory_maps()}
        extended.http.post(f"/jobs/{job_id}/cancel").raise_for_status()
        return {
            library for library in ("ai_edge_litert", "onnxruntime") if any(library in path for path in paths)
        }

    extended.put("add.tflite", models.add())
    extended.put("net.onnx", awkward.onnx_embedding().SerializeToString())
    assert libraries(model="add.tflite") == {"ai_edge_litert"}
    assert libraries(model="net.onnx") == {"onnxruntime"}
    assert libraries(sweep={"model": ["net.onnx", "add.tflite"]}) == {"onnxruntime"}


def test_an_onnx_calibration_runs_without_litert(extended):
    until(lambda: not extended.job_processes())
    job_id = extended.submit(kind="calibrate", runtime="onnxruntime")
    until(lambda: "timing" in (extended.report(job_id)["stage"] or ""))
    paths = {each.path for each in extended.job_processes()[0].memory_maps()}
    extended.http.post(f"/jobs/{job_id}/cancel").raise_for_status()
    assert any("numpy" in path for path in paths)
    assert not any("ai_edge_litert" in path for path in paths)
