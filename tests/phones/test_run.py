"""`benchd run --adb`, and `benchd phone`, on a stand-in."""

import contextlib
import json

import numpy as np
import pytest

from app.executor.children import Children
from app.executor.remote import RemoteProber
from app.models.tflite import networks
from app.models.tflite.builder import ModelBuilder
from app.runtimes.devices import read_devices
from app.runtimes.remote import read_android
from app.settings import Settings
from app.targets.remote.address import Address
from tests.support import models
from tests.support.phones import Desk
from tests.support.programs import ROOT
from tests.support.server import codes


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path / "desk")


@pytest.fixture
def phone(desk):
    return desk.attach("A1")


@pytest.fixture
def place(new_server, desk):
    place = new_server(start=False)
    place.environment |= desk.environment
    for name, content in {
        "add": models.add(),
        "short": networks.conv_chain(4),
        "long": networks.conv_chain(16),
    }.items():
        (place.folder / f"{name}.tflite").write_bytes(content)
    return place


def report(place, *arguments, status=0, command="run"):
    done = place.command(command, *arguments, "--adb", "A1", "--json")
    assert done.returncode == status, done.stderr + done.stdout
    return json.loads(done.stdout)


def test_a_phone_warns_of_carried_state_like_this_machine(place, phone):
    (place.folder / "stateful.tflite").write_bytes(models.wears_out(100))
    assert "state_carried" in codes(report(place, "stateful.tflite", "--iterations", 3))


def test_a_latency_job_with_a_profile_and_a_second_that_pushes_nothing(place, phone):
    options = "--iterations", 20, "--warmup", 2, "--cpu-masks", "little", "--profiling-level", "detailed"
    found = report(place, "short.tflite", *options)
    result, machine, timed = found["result"], found["machine"], phone.runs[0]
    assert (result["iterations"], result["warmup"], result["cpus"]) == (20, 2, phone.cpus[:1])
    assert (timed["cpus"], timed.get("enable_op_profiling")) == (phone.cpus[:1], None)
    assert 0 < result["min_ms"] <= result["p50_ms"] <= result["p95_ms"] <= result["max_ms"]
    assert [result[name] for name in ("p99_ms", "peak_rss_bytes", "iteration_ms")] == [None] * 3
    assert result["delegation"]["share"] == 1
    assert (found["pool"], machine["phone"]["model"], machine["cpu"]) == (
        "adb-A1",
        "Stand-in Phone 1",
        "Chip 9",
    )
    assert (machine["os"], machine["temperature_c"], machine["battery_pct"]) == ("Android 14", 35, 80)
    assert machine["unavailable"] == []
    assert [each["top_khz"] for each in machine["phone"]["clusters"]] == [1_800_000, 2_800_000]
    profile = json.loads(place.command("report", found["id"], "--profile", "--json").stdout)
    assert [(each["type"], each["index"]) for each in profile["operators"]] == [
        ("CONV_2D", at) for at in range(4)
    ]
    assert phone.pushes == 3
    said = place.command("run", "short.tflite", "--iterations", 5, "--rate-per-s", 1e6, "--adb", "A1").stdout
    assert ("Stand-in Phone 1" in said, "can make at most" in said) == (True, True)
    assert phone.pushes == 3


@pytest.mark.slow
def test_an_old_binary_ranks_a_sweep_by_its_means_and_is_not_given_a_flag_that_it_lacks(place, phone):
    phone.set("old")
    result = report(place, "long.tflite", "short.tflite", "--sweep", "threads=1", "--iterations", 100)[
        "result"
    ]
    assert result["best"] == 1
    assert [(run["result"]["p50_ms"], run["result"]["mean_ms"] > 0) for run in result["runs"]] == [
        (None, True)
    ] * 2
    (place.folder / "two.tflite").write_bytes(models.two_signatures())
    done = place.command("run", "two.tflite", "--signature", "decode", "--adb", "A1")
    assert (done.returncode, "lacks --signature_to_run_for" in done.stderr) == (2, True)


@pytest.mark.slow
def test_a_comparison_alternates_fresh_processes(place, phone):
    compared = report(place, "short.tflite", "long.tflite", "--max-time-s", 90, command="compare", status=1)
    result = compared["result"]
    assert result["verdict"] == "regressed"
    assert "outputs_not_checked" in [each["code"] for each in compared["warnings"]]
    assert "12 CONV_2D added" in [cause["message"] for cause in result["causes"]]
    assert (result["candidate"]["p50_ms"], result["candidate"]["iterations"]) == (
        None,
        sum(result["pair_runs"]),
    )
    paired = phone.runs[2:-2]
    assert len(paired) == 2 * result["pairs"]
    for first, second in zip(paired[::2], paired[1::2], strict=True):
        assert (first["graph"] != second["graph"], first["num_runs"]) == (True, second["num_runs"])


def test_no_text_of_a_job_runs_in_the_phones_shell_and_its_values_arrive(place, phone):
    name = """a 'b' "c", d: $(touch ran) `touch ran`; touch ran"""
    model = ModelBuilder()
    for signature in ("plain", name):
        graph = model.graph()
        x, y = graph.input(name, [-1, 2]), graph.tensor("y", [-1, 2])
        graph.operator("ADD", [x, x], [y], "AddOptions")
        graph.finish([y], signature=signature)
    (place.folder / "$(touch ran).tflite").write_bytes(model.build())
    options = "--signature", name, "--shape", f"{name}=3,2", "--value", f"{name}=7", "--iterations", 2
    result = report(place, "$(touch ran).tflite", *options)["result"]
    assert (result["shapes"][0]["name"], result["shapes"][0]["shape"], result["outputs"]) == (
        name,
        [3, 2],
        None,
    )
    (run,) = phone.runs
    assert (run["signature_to_run_for"], run["input_layer_shape"]) == (name, "3,2")
    assert np.fromfile(run["input_layer_value_files"].partition(":")[2], np.float32).tolist() == [7] * 6
    assert not list(place.folder.parent.rglob("ran"))


@pytest.mark.slow
def test_a_delegate_is_pushed_and_one_that_falls_back_to_the_cpu_fails_the_job(place, desk, phone, delegate):
    npu = {"name": "Adder", "delegate": delegate.name, "options": {"log": "ran-on-the-npu"}}
    desk.configure(libraries=[str(delegate)], delegates={"npu": npu})
    result = report(place, "add.tflite", "--device", "npu", "--iterations", 4, "--warmup", 1)["result"]
    assert (result["device_name"], (phone.folder / "ran-on-the-npu").stat().st_size) == ("Adder", 5)
    for device, code, said in (
        ("npu", "device_unused", "none of the model"),
        ("gpu", "device_missing", "lacks the driver"),
    ):
        error = report(place, "short.tflite", "--device", device, "--iterations", 1, status=3)["error"]
        assert (error["code"], "fell back to the CPU" in error["message"], said in error["message"]) == (
            code,
            True,
            True,
        )


ELF = b"\x7fELF".ljust(18, b"\0")
FAULTS = {
    "absent": (lambda desk, phone: phone.set("state"), "is not attached (adb sees none); check the cable"),
    "unauthorised": (
        lambda desk, phone: phone.set("state", "unauthorized"),
        "accept the USB debugging prompt",
    ),
    "offline": (lambda desk, phone: phone.set("state", "offline"), "is offline; plug it in again"),
    "full": (lambda desk, phone: phone.leave_free(100), "is full; free"),
    "cable": (lambda desk, phone: phone.set("bad-cable"), "got benchmark_model damaged"),
    "processor": (
        lambda desk, phone: (desk.folder / "benchmark_model").write_bytes(ELF + bytes([40, 0])),
        "is built for armeabi-v7a, but the phone runs x86_64, arm64-v8a",
    ),
    "system": (
        lambda desk, phone: (desk.folder / "benchmark_model").write_bytes(ELF + bytes([62, 0])),
        "does not start",
    ),
    "folder": (lambda desk, phone: desk.configure(folder="/data/local/tmp/a,b"), "with , or = in its name"),
    "no binary": (lambda desk, phone: desk.configure(binary="gone"), "android.binary: there is no file"),
    "no user": (lambda desk, phone: desk.configure(binary="~no-such-user/binary"), "there is no file"),
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.slow
def test_a_fault_gives_its_cause_and_fix(place, desk, phone, fault):
    cause, said = FAULTS[fault]
    cause(desk, phone)
    done = place.command("run", "add.tflite", "--adb", "A1")
    assert (done.returncode, said in done.stderr) == (2, True), done.stderr


def test_an_empty_serial_does_not_measure_this_machine(place):
    done = place.command("run", "add.tflite", "--adb", "")
    assert (done.returncode, "it is empty" in done.stderr) == (2, True), done.stdout


@pytest.mark.slow
def test_the_oldest_files_make_room_and_a_job_past_the_limit_is_told(place, desk, phone):
    sizes = [path.stat().st_size for path in (desk.folder / "benchmark_model", place.folder / "long.tflite")]
    desk.configure(cache_bytes=(limit := sum(sizes) + 70_000))
    for model in ("short.tflite", "long.tflite"):
        report(place, model, "--iterations", 1)
        assert sum(path.stat().st_size for path in phone.files) <= limit
    assert len(phone.files) == 3
    error = report(place, "long.tflite", "--shape", "image=2,32,32,16", status=3)["error"]
    assert error["code"] == "cache_too_small"


@pytest.mark.slow
def test_the_check_reports_each_step(place, phone):
    done = place.command("phone", "A1")
    verdicts = {line[7:19].strip(): line[:7].strip() for line in done.stdout.splitlines()}
    assert verdicts.pop("GPU") == "FAILED", done.stdout + done.stderr
    steps = (
        "device file",
        "connection",
        "binary",
        "sensors",
        "storage",
        "CPU",
        "CPU mask",
        "profile",
        "cancelling",
    )
    assert (verdicts, done.returncode) == (dict.fromkeys(steps, "ok"), 3)
    assert "adb sees A1" in place.command("phone", "B2").stdout


def test_the_example_device_file_is_valid_once_its_files_are_there(tmp_path):
    (path := tmp_path / "android.json").write_text(
        text := (ROOT / "configs/devices/android.json").read_text()
    )
    for name in (each for each in text.split('"') if each.endswith((".so", "benchmark_model"))):
        (tmp_path / name).touch()
    assert read_android(path).binary_devices["GPU"].all_flags("") == {"use_gpu": "true", "gpu_backend": "cl"}
    assert read_devices(path) == {}


@pytest.mark.parametrize(
    ("chip_c", "battery_c", "status", "limit_c", "waits"),
    [
        (46, 30, 0, None, False),
        (46, 30, 1, None, True),
        (71, 30, 0, None, True),
        (40, 46, 0, None, True),
        (46, 30, 0, 45, True),
    ],
)
async def test_a_job_waits_for_a_warm_chip_only_if_android_throttles_it(
    desk, phone, tmp_path, monkeypatch, chip_c, battery_c, status, limit_c, waits
):
    for name, value in desk.environment.items():
        monkeypatch.setenv(name, value)
    phone.heat(chip_c, status)
    phone.set("battery", f"  temperature: {battery_c}0\n")
    settings = Settings(data_dir=tmp_path, settle_s=1e-9, **({"cool_below_c": limit_c} if limit_c else {}))
    with contextlib.closing(Children(settings)) as children:
        prober = RemoteProber(settings, children, "phones", Address("adb", "A1"), eager=False)
        warnings = await prober.prepare(print)
    assert [each.code for each in warnings] == (["not_settled"] if waits else [])
