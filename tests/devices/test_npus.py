"""Plugins, dispatch libraries and the cache of contexts, as far as they need no vendor's runtime.

tests/platforms/qnn.py runs them.
"""

import json
import os
import platform
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest

from app.errors import InvalidError, RunError, SetupError
from app.measure.inspection import inspect_model
from app.runtimes import onnx_runtime
from app.runtimes.context_cache import Entry
from app.runtimes.devices import DeviceSetup, read_devices
from app.runtimes.litert import adapter as litert
from app.runtimes.onnx_setup import hardware_of
from app.runtimes.protocol import Load
from app.runtimes.remote import read_board
from benchd import Device
from tests.support import awkward, npus

QNN = "QNNExecutionProvider"
PARTS = [(QNN, 7), ("CPUExecutionProvider", 1)]


def refusal(adapter, model, **setup):
    with pytest.raises(RunError) as raised:
        adapter.load(Load(model, device=Device.NPU, setup=DeviceSetup(**setup)))
    assert raised.value.code == "device_missing"
    return raised.value.message


@pytest.fixture
def libraries(tmp_path, delegate):
    """Folders with a library for another processor, a DLL, one of another kind, and none."""
    contents = {"foreign": npus.for_riscv(), "dll": npus.for_windows_on_arm(), "other": delegate.read_bytes()}
    for name, content in contents.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "libLiteRtDispatch_Test.so").write_bytes(content)
    return lambda name: tmp_path / name / "libLiteRtDispatch_Test.so"


@pytest.mark.parametrize(
    ("library", "said"),
    [
        ("foreign", "it is built for riscv64"),
        ("dll", "it is built for win-arm64, and this Python for linux"),
        ("other", "CreateEpFactories"),
        ("absent", "No such file"),
    ],
)
def test_a_plugin_that_does_not_load_gets_its_cause(libraries, library, said):
    message = refusal(onnx_runtime, npus.convolutions(), provider=QNN, plugin=str(libraries(library)))
    assert said in message
    assert "mend `plugin`" in message


@pytest.mark.parametrize(
    ("setup", "said"),
    [
        ({"provider": QNN}, 'pip install onnxruntime-qnn and add "plugin"'),
        ({"provider": "OtherExecutionProvider", "plugin": "absent_plugin"}, "pip install absent-plugin"),
        ({"provider": QNN, "plugin": "json"}, "has no attribute 'get_library_path'"),
    ],
)
def test_a_provider_that_is_not_installed_gets_its_own_advice(setup, said):
    message = refusal(onnx_runtime, npus.convolutions(), **setup)
    assert (said in message, "onnxruntime-gpu" in message) == (True, False)


@pytest.mark.parametrize(
    ("library", "said"),
    [
        ("foreign", "it is built for riscv64"),
        ("other", "undefined symbol: LiteRtDispatch"),
        ("absent", "must hold one LiteRtDispatch"),
    ],
)
@pytest.mark.parametrize(
    "model", [npus.tflite_convolutions(), awkward.custom("DISPATCH_OP")], ids=["plain", "compiled"]
)
def test_a_dispatch_library_that_does_not_load_gets_its_cause(libraries, model, library, said):
    message = refusal(litert, model, dispatch=str(libraries(library).parent))
    assert said in message
    assert "mend `dispatch`" in message


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only this wheel has Intel's library")
def test_the_dispatch_library_of_the_wheel_names_the_runtime_that_it_lacks():
    model = awkward.custom("DISPATCH_OP")
    assert "libopenvino.so" in refusal(litert, model, dispatch="intel_openvino")
    assert "only for: intel_openvino" in refusal(litert, model, dispatch="intel")


def test_a_compiled_model_asks_for_a_dispatch_library_and_not_a_delegate(delegate):
    for setup in ({}, {"delegate": str(delegate)}):
        assert "name its `dispatch`" in refusal(litert, awkward.custom("DISPATCH_OP"), **setup)


def test_an_ort_file_on_a_device_asks_for_its_onnx_model(tmp_path):
    setup = DeviceSetup(provider="CPUExecutionProvider")
    with pytest.raises(RunError, match=r"send the \.onnx"):
        onnx_runtime.load(Load(awkward.as_ort(npus.convolutions(), tmp_path), device=Device.NPU, setup=setup))


def test_a_delegate_for_another_processor_is_named(libraries):
    model = npus.tflite_convolutions()
    assert "it is built for riscv64" in refusal(litert, model, delegate=str(libraries("foreign")))


@pytest.mark.parametrize(
    ("options", "software"),
    [
        ({"backend_type": "CPU"}, True),
        ({"backend_path": r"C:\QNN 2.51\QnnCpu.dll"}, True),
        ({"backend_path": "/opt/cpu/libQnnHtp.so"}, False),
    ],
)
def test_the_cpu_backend_of_qnn_is_software(options, software):
    request = Load(b"", device=Device.NPU, setup=DeviceSetup(provider=QNN, provider_options=options))
    assert hardware_of(request, QNN).software == software


@pytest.mark.parametrize(
    ("name", "options", "software"),
    [
        ("CoreML", {"MLComputeUnits": "CPUOnly"}, True),
        ("CoreML", {"MLComputeUnits": "CPUAndNeuralEngine"}, False),
        ("OpenVINO", {"device_type": "CPU"}, True),
        ("OpenVINO", {"device_type": "NPU"}, False),
        ("Xnnpack", {}, True),
    ],
)
def test_another_provider_that_is_told_to_use_the_cpu_is_software(name, options, software):
    setup = DeviceSetup(provider=f"{name}ExecutionProvider", provider_options=options)
    assert hardware_of(Load(b"", device=Device.NPU, setup=setup), setup.provider).software == software


def test_a_dlc_without_qnn_gets_the_package_and_the_commands_of_the_sdk(tmp_path):
    with zipfile.ZipFile(tmp_path / "upload", "w") as archive:
        archive.writestr("model", b"")
        archive.writestr("dlc.metadata2.3.0", b"{}")
    with pytest.raises(InvalidError, match=r"pip install onnxruntime-qnn.*snpe-net-run.*benchd import"):
        inspect_model(None, tmp_path / "upload")


def written(tmp_path, devices):
    (tmp_path / "devices.json").write_text(json.dumps(devices))
    return tmp_path / "devices.json"


def test_paths_count_from_the_device_file_and_names_stay(tmp_path):
    devices = {
        "NPU": {
            "provider": QNN,
            "plugin": "onnxruntime_qnn",
            "context_cache": "kept",
            "dispatch": "intel_openvino",
        },
        "GPU": {"provider": QNN, "plugin": "./lib.so", "dispatch": "./vendor"},
    }
    npu, gpu = read_devices(written(tmp_path, devices)).values()
    assert (npu.plugin, npu.dispatch, npu.context_cache) == (
        "onnxruntime_qnn",
        "intel_openvino",
        f"{tmp_path}/kept",
    )
    assert (gpu.plugin, gpu.dispatch) == (f"{tmp_path}/lib.so", f"{tmp_path}/vendor")


def test_a_tilde_is_the_home_folder_unless_it_names_no_user(tmp_path):
    devices = {"NPU": {"provider": QNN, "plugin": "~/lib.so", "context_cache": "~no-such-user"}}
    (npu,) = read_devices(written(tmp_path, devices)).values()
    assert (npu.plugin, npu.context_cache) == (f"{Path.home()}/lib.so", f"{tmp_path}/~no-such-user")


@pytest.mark.parametrize(
    ("setup", "said"),
    [
        ({"plugin": "onnxruntime_qnn"}, "add `provider`"),
        ({"delegate": "a.so", "cpu_fallback": False}, "add `provider`"),
        ({"provider": QNN, "context_cache_bytes": 1}, "add `context_cache`"),
        ({"provider": QNN, "provider_options": {"profiling_level": "basic"}}, "set it in the job"),
    ],
)
def test_a_key_that_would_mislead_is_refused(tmp_path, setup, said):
    with pytest.raises(SetupError, match=said):
        read_devices(written(tmp_path, {"NPU": setup}))


@pytest.mark.parametrize(
    ("key", "said"),
    [
        ("context_cache", "the worker has no `context_cache`; run `benchd agent`"),
        *(
            (key, f"`{key}` is .name.; .* a file in `libraries`, or an absolute")
            for key in ("plugin", "dispatch")
        ),
    ],
)
def test_the_worker_of_a_board_refuses_what_it_cannot_reach(tmp_path, key, said):
    with pytest.raises(SetupError, match=said):
        read_board(written(tmp_path, {"board": {"devices": {"NPU": {"provider": QNN, key: "name"}}}}))


class Cache:
    def __init__(self, folder):
        self.folder, self.version = folder, "1"
        for name in ("model", "weights", "plugin/libQnnHtp.so", "sdk/libQnnHtp.so", "sdk/libHtpPrepare.so"):
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text("first")
        options = {"backend_path": str(folder / "sdk/libQnnHtp.so")}
        setup = DeviceSetup(provider=QNN, provider_options=options, context_cache=str(folder / "kept"))
        self.request = Load(
            folder / "model", device=Device.NPU, setup=setup, external_data={"w": folder / "weights"}
        )

    def set(self, **keys):
        self.request = replace(self.request, setup=self.request.setup.model_copy(update=keys))

    def entry(self):
        return Entry(self.request, self.version, self.folder / "plugin")

    def keep(self):
        with (entry := self.entry()).draft() as draft:
            draft.write_bytes(b"a context")
            entry.keep(draft, PARTS)
        assert self.entry().parts() == PARTS
        return entry


@pytest.fixture
def cache(tmp_path):
    return Cache(tmp_path)


@pytest.mark.parametrize(
    "change",
    [
        *(
            pytest.param(lambda cache, name=name: (cache.folder / name).write_text("the next"), id=name)
            for name in (
                "model",
                "weights",
                "plugin/libQnnHtp.so",
                "sdk/libQnnHtp.so",
                "sdk/libHtpPrepare.so",
            )
        ),
        lambda cache: cache.set(provider_options={**cache.request.setup.provider_options, "vtcm_mb": "4"}),
        lambda cache: cache.set(cpu_fallback=False),
        lambda cache: cache.set(environment={"QNN": "1"}),
        lambda cache: setattr(cache, "version", "2"),
    ],
)
def test_whatever_changes_a_context_changes_its_key(cache, change):
    cache.keep()
    change(cache)
    assert cache.entry().parts() is None


def test_a_library_on_the_search_path_is_part_of_the_key(cache, monkeypatch):
    cache.set(provider_options={})
    monkeypatch.setenv("LD_LIBRARY_PATH", f"/absent:{cache.folder / 'sdk'}")
    cache.keep()
    (cache.folder / "sdk/libQnnHtp.so").write_text("the next")
    assert cache.entry().parts() is None


@pytest.mark.parametrize("suffix", [".onnx", ".json"])
@pytest.mark.parametrize(
    "damage",
    [
        lambda whole: whole[:-1],
        lambda whole: b"",
        lambda whole: whole.replace(b"7", b"8").replace(b"a c", b"a C"),
    ],
)
def test_a_damaged_entry_is_not_used(cache, suffix, damage):
    path = cache.keep().path.with_suffix(suffix)
    path.write_bytes(damage(path.read_bytes()))
    assert cache.entry().parts() is None


def test_the_least_recently_used_entries_make_room_and_other_files_stay(cache):
    cache.set(context_cache_bytes=2 * len("a context"))
    entries = []
    for age, version in enumerate("123"):
        cache.version = version
        entries.append(cache.keep())
        os.utime(entries[-1].path, (age, age))
        (own := cache.folder / "kept/mine.context.onnx").write_text("the user's own file")
        assert entries[0].parts()
    assert ([bool(each.parts()) for each in entries], own.exists()) == ([True, False, True], True)


def test_a_folder_that_cannot_be_written_is_named(cache):
    cache.set(context_cache=str(cache.folder / "model/kept"))
    with pytest.raises(RunError, match="mend `context_cache`"):
        cache.keep()
