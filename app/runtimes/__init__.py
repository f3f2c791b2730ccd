"""One adapter per runtime, behind the protocol in `protocol.py`."""

import importlib
from typing import cast

from app.runtimes.protocol import Adapter
from benchd import Runtime

# By name, since importing an adapter loads native code, which only child processes may do.
ADAPTERS = {Runtime.LITERT: "app.runtimes.litert"}
DEFAULT_FOR_FORMAT = {"tflite": Runtime.LITERT}


def adapter(runtime: Runtime) -> Adapter:
    return cast(Adapter, importlib.import_module(ADAPTERS[runtime]))
