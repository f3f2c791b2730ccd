"""tflite-runtime, LiteRT's predecessor, for which many vendors' delegates were built."""

import numpy as np
import tflite_runtime
from tflite_runtime import interpreter

from app.runtimes.interpreter import Interpreters, sample
from app.runtimes.protocol import Load
from benchd import Runtime
from benchd.latency import RuntimeInfo

__all__ = ["INFO", "load", "load_error", "sample", "verify"]

INFO = RuntimeInfo(name=Runtime.TFLITE_RUNTIME, version=tflite_runtime.__version__)
_INTERPRETERS = Interpreters(Runtime.TFLITE_RUNTIME, interpreter)
load, verify, load_error = _INTERPRETERS.load, _INTERPRETERS.verify, _INTERPRETERS.load_error

try:
    _INTERPRETERS.open(Load(sample().model))
except SystemError:
    raise ImportError(f"it was built for numpy 1, and numpy is {np.__version__}") from None
