import pytest

from app.analysis.costs.calibration import Calibration, TimedOperator
from app.kinds.calibrate import operators
from app.kinds.calibrate.methods import Source
from app.kinds.calibrate.run import table_updates
from app.kinds.calibrate.timer import blank_inputs
from app.measure.processes import ThisProcess
from app.models.features import Features
from app.models.tflite import networks
from app.models.tflite.grid import GRID
from app.runtimes.litert import adapter as litert
from app.runtimes.protocol import Load
from benchd import CalibrateJob
from tests.support import awkward, models
from tests.support.server import codes, problem

CPU = "litert/CPU/1"


def prediction(server, model, **fields):
    return server.http.post("/predictions", json={"model": model, **fields})


@pytest.fixture(scope="module")
def calibrated(server):
    return server.run(kind="calibrate", models=["conv_chain_10.tflite", "residual.tflite", "add.tflite"])


def test_a_calibration_fills_the_table_by_the_bytes_of_inputs_and_outputs(server, calibrated):
    assert [each["measured"] for each in calibrated["result"]["calibrated"]] == [10, 12, 1]
    table = server.http.get("/costs/local").json()[CPU]
    conv_bytes = 4 * (2 * 32 * 32 * 16 + 16 * 3 * 3 * 16 + 16)
    assert dict(table["CONV_2D"]["0"])[conv_bytes] > 0
    transfers = dict(table[CPU]["0"])
    assert transfers[2 * 2**22] > transfers[2 * 2**10] > 0


def test_a_longer_chain_is_predicted_without_a_job(server, calibrated):
    server.put("chain_30.tflite", networks.conv_chain(30))
    newest = server.http.get("/jobs?limit=1").json()["items"]
    short, long = (prediction(server, name).json() for name in ("conv_chain_10.tflite", "chain_30.tflite"))
    assert long["predicted_ms"] == pytest.approx(3 * short["predicted_ms"], rel=0.05)
    assert long["low_ms"] < long["predicted_ms"] < long["high_ms"]
    assert (long["coverage"], {each["basis"] for each in long["operators"]}) == (1, {"measured"})
    assert server.http.get("/jobs?limit=1").json()["items"] == newest


def test_a_shape_reaches_the_inner_tensors(server, calibrated):
    found = prediction(server, "conv_chain_10.tflite", inputs={"image": {"shape": [4, 32, 32, 16]}}).json()
    assert {(each["macs"], each["basis"]) for each in found["operators"]} == {
        (4 * 32 * 32 * 16 * 144, "fitted")
    }


def test_a_loop_is_listed_as_unknown(server, calibrated):
    answer = prediction(server, "endless.tflite")
    assert "WHILE" in problem(answer, 422)


@pytest.mark.parametrize(
    "content", [awkward.custom("Strange"), awkward.dynamic_inside()], ids=["custom", "dynamic"]
)
def test_an_operator_whose_work_the_file_does_not_show_gets_no_price(server, calibrated, content):
    server.put("hidden.tflite", content)
    assert "no measurements" in problem(prediction(server, "hidden.tflite"), 422)


def test_every_form_of_the_report_is_served(server, calibrated):
    route = f"/reports/{calibrated['id']}"
    for path in ("/gate", "/iterations", *(f"?format={each}" for each in ("markdown", "csv", "junit"))):
        assert server.http.get(route + path).status_code == 200, path
    assert server.http.get("/history", params={"name": calibrated["name"]}).json() == {"series": []}


def test_without_measurements_the_answer_names_the_job_to_run(sqlite_server):
    assert '{"kind": "calibrate", "threads": 7}' in problem(
        prediction(sqlite_server, "add.tflite", threads=7), 422
    )
    assert "did you mean 'threads'" in problem(prediction(sqlite_server, "add.tflite", thread=1), 422)
    assert "was uploaded" in problem(prediction(sqlite_server, "nothing.tflite"), 422)


def test_a_model_that_cannot_run_costs_a_warning_and_not_the_others(sqlite_server):
    sqlite_server.put("strange.tflite", awkward.custom("Strange"))
    report = sqlite_server.run(kind="calibrate", models=["strange.tflite", "add.tflite"], threads=3)
    assert [each["skipped"] for each in report["result"]["calibrated"]] == [["Strange"], []]
    assert codes(report) == {"operators_skipped"}
    assert "Strange" in sqlite_server.run(kind="calibrate", models=["strange.tflite"])["error"]["message"]


@pytest.mark.slow
def test_the_commands_calibrate_and_predict(new_server):
    scene = new_server(start=False)
    (scene.folder / "net.tflite").write_bytes(models.standard()["residual.tflite"])
    refused = scene.command("predict", "net.tflite")
    assert (refused.returncode, "benchd calibrate" in refused.stderr) == (2, True)
    done = scene.command("calibrate", "net.tflite")
    assert (done.returncode, "net.tflite" in done.stdout) == (0, True), done.stderr
    assert "not measured" in scene.command("predict", "net.tflite").stdout
    unknown = scene.command("predict", "net.tflite", "--value", "rate=8000")
    assert (unknown.returncode, "inputs" in unknown.stderr, "'rate'" in unknown.stderr) == (2, True, True)


@pytest.mark.parametrize("name", GRID)
def test_each_network_of_the_grid_runs(name):
    session = litert.load(Load(GRID[name]()))
    for position, values in enumerate(blank_inputs(session)):
        session.write(position, values)
    session.invoke()
    assert session.read(0).size


def test_a_type_is_marked_unsupported_only_if_the_device_took_none_of_it():
    add = Features("ADD", "float32", "", 0, 8, 0, 4, 1)
    found = Calibration(
        backend=CPU, source="model", runtime_version="1", software=False, call_us=0, wholes=[],
        operators=[TimedOperator(features=add, time_us=3, pace_us=1)],
        refused=[add._replace(dtype="int32"), add._replace(type="MUL")],
    )  # fmt: skip
    assert {each.operation: each.time_us for each in table_updates(CPU, [found])} == {
        "ADD": 3,
        "MUL": 2**31 - 1,
    }


def test_a_part_of_the_grid_is_timed_whole_and_by_operator():
    source = Source(next(iter(GRID)), None)
    found = operators.measure(ThisProcess(), CalibrateJob(), Load(b""), [], source)
    assert (found.skipped, found.calibration.is_generated) == ([], True)
    assert found.calibration.wholes
    assert "CONV_2D" in {each.features.type for each in found.calibration.operators}
