import json
from pathlib import Path

import pytest

from tests.conftest import serving
from tests.support.programs import ROOT, missing


@pytest.fixture(scope="session")
def device_file(delegate):
    """An NPU that works, a GPU that is not attached, and a DSP that crashes."""
    devices = {
        "npu": {
            "name": "Adder",
            "delegate": "./libadder.so",
            "options": {"log": str(delegate.with_name("runs"))},
            "provider": "CPUExecutionProvider",
        },
        "GPU": {
            "delegate": str(delegate),
            "options": {"fault": "refuse"},
            "provider": "CUDAExecutionProvider",
        },
        "DSP": {"delegate": str(delegate), "options": {"fault": "crash"}},
    }
    (path := delegate.with_name("devices.json")).write_text(json.dumps(devices))
    return path


@pytest.fixture(scope="session")
def board(tmp_path_factory, device_file):
    with serving(tmp_path_factory, devices=device_file) as server:
        yield server


@pytest.fixture(scope="module")
def gpu(tmp_path_factory):
    if not Path("/usr/lib/chromium/vk_swiftshader_icd.json").exists():
        missing("SwiftShader is not installed (Debian's chromium and libvulkan1)")
    with serving(tmp_path_factory, devices=ROOT / "configs/devices/swiftshader.json") as server:
        yield server


@pytest.fixture(scope="module")
def numpy1(tmp_path_factory, device_file):
    if not (program := ROOT / ".venv-numpy1/bin/benchd").exists():
        missing("tflite-runtime is not installed (make numpy1)")
    with serving(tmp_path_factory, program=program, devices=device_file) as server:
        yield server
