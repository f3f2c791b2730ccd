"""ONNX Runtime, whose execution providers are its devices."""

import importlib.util
import os
import re
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.errors import RunError
from app.models import is_ort
from app.runtimes import protocol
from app.runtimes.devices import no_route
from app.runtimes.protocol import UNTIMED, Coverage, Hardware, Load, Phase, SampleModel, one_line
from benchd import Device, Runtime
from benchd.catalog import TensorShape
from benchd.latency import RuntimeInfo

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Read on import. Without it the runtime reports to its makers.
import onnxruntime
import onnxruntime.datasets

# It takes a second to import, and few jobs need it.
if not importlib.util.find_spec("onnx"):
    raise ModuleNotFoundError("No module named 'onnx'")

INFO = RuntimeInfo(name=Runtime.ONNXRUNTIME, version=onnxruntime.__version__)
_CPU = "CPUExecutionProvider"
_OLDEST_OPSET, _USUAL_OPSET, _USUAL_IR_VERSION = 7, 13, 7
_GPUS = [f"{name}ExecutionProvider" for name in ("CUDA", "MIGraphX", "ROCM", "WebGpu")]


def _provider(request: Load) -> str:
    installed = onnxruntime.get_available_providers()
    if request.device == Device.CPU:
        return _CPU
    usual = [name for name in _GPUS if name in installed and request.device == Device.GPU]
    if not (provider := request.setup.provider or next(iter(usual), None)):
        raise no_route(request.device, Runtime.ONNXRUNTIME, "provider")
    if provider not in installed:
        raise RunError(
            "device_missing",
            f"this build of ONNX Runtime has no {provider}, only {', '.join(installed)}; install the build that"
            " has it, such as onnxruntime-gpu, or mend `provider` in the device file",
        )
    return provider


def _options(request: Load) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = request.threads, 1
    if request.device != Device.CPU:
        options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    return options


def _source(request: Load, options: Any) -> str | bytes:
    if is_ort(request.model):  # The runtime would go by the file's suffix, which the store does not keep.
        options.add_session_config_entry("session.load_model_format", "ORT")
    if not request.external_data:
        return request.model if isinstance(request.model, bytes) else str(request.model)
    from app.models.onnx import protobuf

    folder = Path(os.path.commonpath([path.parent for path in request.external_data.values()]))
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(folder))
    moved = {name: str(path.relative_to(folder)) for name, path in request.external_data.items()}
    return protobuf.relocated(request.model, moved)


def _words(error: Exception, request: Load) -> str:
    """The error's message, without the runtime's prefix and the file store's paths."""
    words = re.sub(r"^\[ONNXRuntimeError\] : \d+ : \w+ : ", "", str(error))
    words = re.sub(
        r"Non-zero status code returned while running (\w+) node. Name:'.*?' Status Message:",
        r"in \1:",
        words,
    )
    for name, path in {"the model": request.model, **request.external_data}.items():
        words = words.replace(str(path), name) if isinstance(path, Path) else words
    return one_line(words)


def load(request: Load, phase: Phase = UNTIMED) -> "Session":
    return _open(request, _options(request), phase)


def load_profiled(request: Load) -> tuple["Session", Callable[[], bytes]]:
    """With a call that ends the profile and gives it. Its file has no name, so a killed job leaves none."""
    options = _options(request)
    with tempfile.TemporaryDirectory() as folder:
        options.enable_profiling, options.profile_file_prefix = True, f"{folder}/profile"
        session = _open(request, options, UNTIMED)
        log = next(Path(folder).iterdir()).open("rb")

    def read() -> bytes:
        session.native.end_profiling()
        with log:
            return log.read()

    return session, read


def _open(request: Load, options: Any, phase: Phase) -> "Session":
    onnxruntime.disable_telemetry_events()
    request.setup.enter()
    provider = _provider(request)
    model = request.model
    if request.external_data and isinstance(model, Path):
        with phase("create"):  # The runtime gets a changed copy, but an application has to read the file too.
            model = model.read_bytes()
    source = _source(replace(request, model=model), options)
    providers = {provider: dict(request.setup.provider_options)}
    providers.setdefault(_CPU, {})
    try:
        with phase("create"):
            session = onnxruntime.InferenceSession(
                source, options, list(providers.items()), enable_fallback=False
            )
    except RunError:
        raise
    except Exception as error:
        words = _words(error, request)
        message = _version_gap(request, words) or f"onnxruntime cannot load the model: {words}"
        raise RunError("load_failed", message) from None
    if provider not in session.get_providers():  # It goes on without one that fails to start.
        raise RunError(
            "device_missing",
            f"{provider} did not start; the job's log names the driver or library that it lacks",
        )
    return Session(request, session, provider)


def _loads(opset: int, ir_version: int) -> bool:
    import onnx

    text = f'<ir_version: {ir_version}, opset_import: ["" : {opset}]> g (float x) => (float y) {{y = Abs(x)}}'
    options = _options(Load(b""))
    try:
        onnxruntime.InferenceSession(onnx.parser.parse_model(text).SerializeToString(), options, [_CPU])
    except Exception:
        return False
    return True


def _version_gap(request: Load, words: str) -> str | None:
    """Why the model is too old or too new. The runtime does not publish its limits, so they are tried out."""
    if not re.search("Could not find an implementation|[Oo]pset|IR version|domain_version", words):
        return None
    from app.models.onnx import protobuf

    model = protobuf.read(request.model)
    opset = next(
        (each.version for each in model.opset_import if each.domain in ("", "ai.onnx")), _OLDEST_OPSET
    )
    newest = next(
        (each for each in range(_USUAL_OPSET, 99) if not _loads(each + 1, _USUAL_IR_VERSION)), opset
    )
    newest_ir = next(each for each in range(_USUAL_IR_VERSION, 99) if not _loads(_USUAL_OPSET, each + 1))
    gaps, fixes = [], []
    if not _OLDEST_OPSET <= opset <= newest:
        gaps.append(
            f"has opset {opset}, and onnxruntime {INFO.version} supports opsets {_OLDEST_OPSET} to {newest}"
        )
        target = min(max(opset, _USUAL_OPSET), newest)
        fixes.append(
            f"export it with opset {target}, or convert it with onnx.version_converter.convert_version(model, {target})"
        )
    if model.ir_version > newest_ir:
        gaps.append(
            f"has IR version {model.ir_version}, and onnxruntime {INFO.version} reads up to {newest_ir}"
        )
        fixes.append(f"set model.ir_version = {newest_ir} before you save it")
    newer = "; a newer onnxruntime may also load it" if opset >= _OLDEST_OPSET else ""
    return f"the model {'; it '.join(gaps)}; {', and '.join(fixes)}{newer}" if gaps else None


def sample() -> SampleModel:
    return SampleModel(Path(onnxruntime.datasets.get_example("sigmoid.onnx")).read_bytes(), (3, 4, 5))


def _describe(name: str, value: Any) -> TensorShape:
    if not isinstance(value, np.ndarray):
        return TensorShape(name=name, shape=[len(value or ())], dtype="sequence")
    return TensorShape(
        name=name, shape=list(value.shape), dtype="string" if value.dtype.kind in "OU" else value.dtype.name
    )


class Session(protocol.Session):
    def __init__(self, request: Load, session: Any, provider: str) -> None:
        self._request, self.native, self.provider = request, session, provider
        self._inputs = [each.name for each in session.get_inputs()]
        self._outputs = [each.name for each in session.get_outputs()]
        self._fed: dict[str, NDArray[Any]] = {}
        self._results: list[Any] = []
        if request.device != Device.CPU:
            self.hardware = Hardware(
                request.setup.name or provider, request.setup.software or provider == _CPU
            )

    def invoke(self) -> None:
        try:
            self._results = self.native.run(self._outputs, self._fed)
        except Exception as error:
            raise RuntimeError(_words(error, self._request)) from None

    def write(self, position: int, values: NDArray[Any]) -> None:
        """A contiguous copy, or else the runtime would make one in every run."""
        if values.dtype.kind == "S":
            values = np.char.decode(values, errors="replace")
        self._fed[self._inputs[position]] = np.array(
            values, object if values.dtype.kind == "U" else None, order="C"
        )

    def read(self, position: int) -> NDArray[Any]:
        return np.array(
            self._results[position], None if isinstance(self._results[position], np.ndarray) else object
        )

    def read_into(self, position: int, target: NDArray[Any]) -> None:
        target[...] = self._results[position]

    def lend(self, position: int, values: NDArray[Any]) -> None:
        self._fed[self._inputs[position]] = values

    def viewer(self, position: int, *, output: bool) -> Callable[[], NDArray[Any]] | None:
        return (lambda: self._results[position]) if output else None

    def shape_of(self, position: int, *, output: bool) -> Sequence[int]:
        return np.shape(self._results[position] if output else self._fed[self._inputs[position]])

    def inputs(self) -> list[TensorShape]:
        return [_describe(name, self._fed[name]) for name in self._inputs]

    def outputs(self) -> list[TensorShape]:
        return [_describe(*pair) for pair in zip(self._outputs, self._results, strict=True)]

    def output_addresses(self) -> list[int | None]:
        return [None] * len(self._outputs)  # Each run makes new arrays, and none exists before the first.

    def close(self) -> None:
        del self.native

    def coverage(self) -> Coverage | None:
        """It counts the nodes that are left once the runtime has simplified the graph."""
        if self._request.device == Device.CPU:
            return None
        parts = self.native.get_provider_graph_assignment_info()
        owners = [part.ep_name for part in parts for _ in part.get_nodes()]
        taken = frozenset(node for node, owner in enumerate(owners) if owner == self.provider)
        return Coverage(
            self.provider, len(owners), taken, sum(part.ep_name == self.provider for part in parts)
        )
