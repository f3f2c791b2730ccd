"""One adapter per runtime, behind the protocol in `protocol.py`."""

import importlib
from typing import NamedTuple, cast

from app.errors import InvalidError, RunError
from app.runtimes.protocol import Adapter, one_line
from benchd import Runtime


class Listing(NamedTuple):
    module: str
    """By name, since importing an adapter loads native code, which only child processes may do."""
    format: str
    extra: str | None = None


ADAPTERS = {
    Runtime.LITERT: Listing("app.runtimes.litert.adapter", "tflite"),
    Runtime.TFLITE_RUNTIME: Listing("app.runtimes.tflite_runtime", "tflite", "tflite-runtime"),
    Runtime.ONNXRUNTIME: Listing("app.runtimes.onnx_runtime", "onnx", "onnx"),
}
"""The first for a format is its default."""


def runtime_for(format: str, asked: Runtime | None = None) -> Runtime:
    fitting = [runtime for runtime, listing in ADAPTERS.items() if listing.format == format]
    if asked and asked not in fitting:
        raise InvalidError(
            "wrong_runtime", f"runtime: {asked} cannot run this {format} model; use {' or '.join(fitting)}"
        )
    return asked or fitting[0]


def adapter(runtime: Runtime) -> Adapter:
    try:
        return cast(Adapter, importlib.import_module(ADAPTERS[runtime].module))
    except ImportError as error:
        raise RunError(
            "runtime_missing",
            f"{runtime} is not usable on this machine ({one_line(error)}); in benchd's source folder run"
            f" pip install '.[{ADAPTERS[runtime].extra}]', and restart the service",
        ) from None
