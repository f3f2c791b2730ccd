"""Runtimes. Each has an adapter module that follows `protocol.py`, and a line in `RUNTIMES`."""

import importlib
from collections.abc import Iterable
from typing import NamedTuple, cast

from app.errors import InvalidError, RunError
from app.runtimes.protocol import Adapter, one_line
from benchd import Runtime


class Listing(NamedTuple):
    """Modules are given by name, since importing one loads native code, which only child processes may do."""

    name: str
    format: str
    adapter: str
    extra: str | None = None
    profiler: str | None = None
    """A function that times the operators: it takes a `LoadSpec` and returns a `Breakdown`."""
    calibrator: str | None = None
    """A module that follows `Method` in `kinds/calibrate/methods.py`."""
    remote_adapter: str | None = None
    """A class that drives it through the worker on a phone or a board."""
    default_delegate: str | None = None
    """Faster CPU kernels that it uses unasked. A model that they refuse runs again without them."""
    preload: tuple[str, ...] = ()
    """What a fork server imports once for this format's jobs. It must be safe to fork afterwards."""
    preload_for_weights: tuple[str, ...] = ()
    """The same, where a model has external data. Otherwise each process of a comparison would import it."""
    inspects: bool = True
    """False if a server can take its models without having it."""


_LITERT, _TFLITE_PROFILER = "app.runtimes.litert.adapter", "app.measure.profiling.tflite"
_TFLITE_CALIBRATOR = "app.kinds.calibrate.operators"
RUNTIMES = [
    Listing(
        Runtime.LITERT,
        "tflite",
        _LITERT,
        profiler=f"{_TFLITE_PROFILER}:measure",
        calibrator=_TFLITE_CALIBRATOR,
        remote_adapter="app.targets.remote.worker.litert:Adapter",
        default_delegate="XNNPACK",
        preload=(
            _LITERT,
            _TFLITE_PROFILER,
            "app.models.tflite.reader",
            "app.kinds.calibrate.run",
            _TFLITE_CALIBRATOR,
        ),
    ),
    Listing(
        Runtime.TFLITE_RUNTIME,
        "tflite",
        "app.runtimes.tflite_runtime",
        extra="tflite-runtime",
        profiler=f"{_TFLITE_PROFILER}:measure",
        calibrator=_TFLITE_CALIBRATOR,
        default_delegate="XNNPACK",
    ),
    Listing(
        Runtime.ONNXRUNTIME,
        "onnx",
        "app.runtimes.onnx_runtime",
        extra="onnx",
        profiler="app.measure.profiling.onnx_nodes:measure",
        calibrator="app.kinds.calibrate.kernels",
        remote_adapter="app.targets.remote.worker.onnx:Adapter",
        preload_for_weights=("app.models.onnx.protobuf",),
    ),
    Listing(Runtime.ONNXRUNTIME, "dlc", "app.runtimes.onnx_runtime"),
    # As plain text, since a member of `Runtime` would be filled into stored jobs.
    Listing(Runtime.LLAMA_CPP.value, "gguf", "app.runtimes.llama", extra="llama", inspects=False),
]
"""The first for a format is its default, and the first of a name describes that runtime.

Jobs can name only those in `benchd.Runtime`, which is a closed list.
"""


def named(name: str) -> Listing:
    return next(each for each in RUNTIMES if each.name == name)


def runtime_for(format: str, asked: str | None = None) -> str:
    fitting = [each.name for each in RUNTIMES if each.format == format]
    if asked and asked not in fitting:
        raise InvalidError(
            "wrong_runtime", f"runtime: {asked} cannot run this {format} model; use {' or '.join(fitting)}"
        )
    return asked or fitting[0]


def preload_for(formats: Iterable[str], *, has_external_data: bool = False) -> tuple[str, ...]:
    """Nothing for a job of several formats, or one runtime would count towards the peak memory of another."""
    listings = (named(runtime_for(each)) for each in formats)
    wanted = {each.preload + (each.preload_for_weights if has_external_data else ()) for each in listings}
    return wanted.pop() if len(wanted) == 1 else ()


def adapter(runtime: str) -> Adapter:
    listing = named(runtime)
    try:
        return cast(Adapter, importlib.import_module(listing.adapter))
    except ImportError as error:
        extra = f"[{listing.extra}]" if listing.extra else ""
        raise RunError(
            "runtime_missing",
            f"{runtime} is not usable on this machine ({one_line(error)}); in benchd's source folder run"
            f" pip install '.{extra}', and restart the service",
        ) from None
