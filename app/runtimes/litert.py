"""LiteRT: its `Interpreter` for the CPU and for delegates, and its compiled model for its own GPU accelerator."""

from importlib.metadata import version

from ai_edge_litert import interpreter, pywrap_genai_ops

from app.runtimes import accelerator
from app.runtimes.interpreter import Interpreters, sample
from app.runtimes.protocol import UNTIMED, Load, Phase, Session
from benchd import Device, Runtime
from benchd.latency import RuntimeInfo

__all__ = ["INFO", "INTERPRETERS", "inspect", "load", "objection", "sample"]

INFO = RuntimeInfo(name=Runtime.LITERT, version=version("ai-edge-litert"))
INTERPRETERS = Interpreters(Runtime.LITERT, interpreter, (pywrap_genai_ops.GenAIOpsRegisterer,))
inspect, objection = INTERPRETERS.inspect, INTERPRETERS.objection


def load(request: Load, phase: Phase = UNTIMED) -> Session:
    if request.device == Device.GPU and not request.setup.delegate:
        return accelerator.load(request, phase)
    return INTERPRETERS.load(request, phase)
