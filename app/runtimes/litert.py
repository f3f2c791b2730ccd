"""LiteRT, through its `Interpreter`.

The public class reaches only the first subgraph, and its signature runner copies every tensor on each
call. The native wrapper inside it does neither, so sessions use that.
"""

from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from numpy.typing import NDArray

from app.errors import RunError
from app.graph import tflite
from app.runtimes.protocol import Load, one_line
from benchd import Device, Runtime
from benchd.latency import Delegation, RuntimeInfo, TensorShape

INFO = RuntimeInfo(name=Runtime.LITERT, version=version("ai-edge-litert"))
_PLAIN = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES


class Session:
    def __init__(self, request: Load, resolver: Any) -> None:
        model = request.model
        source = {"model_content": model} if isinstance(model, bytes) else {"model_path": str(model)}
        self._interpreter = Interpreter(
            **source, num_threads=request.threads, experimental_op_resolver_type=resolver
        )
        self._native = native = self._interpreter._interpreter
        self._subgraph = subgraph = request.subgraph
        if subgraph == 0 or isinstance(model, bytes):
            self._inputs, self._outputs = native.InputIndices().tolist(), native.OutputIndices().tolist()
        else:
            self._inputs, self._outputs = tflite.graph_ends(model, subgraph)
        for position, shape in request.shapes.items():
            native.ResizeInputTensor(self._inputs[position], np.array(shape, np.int32), False, subgraph)
        native.AllocateTensors(subgraph)
        self.invoke = partial(native.Invoke, subgraph)

    def write(self, position: int, values: NDArray[Any]) -> None:
        if values.size:
            self._native.SetTensor(self._inputs[position], values, self._subgraph)

    def read(self, position: int) -> NDArray[Any]:
        return np.asarray(self._native.GetTensor(self._outputs[position], self._subgraph))

    def read_into(self, position: int, target: NDArray[Any]) -> None:
        if target.size:
            target[...] = self._native.tensor(self._native, self._outputs[position], self._subgraph)

    def inputs(self) -> list[TensorShape]:
        return [self._describe(tensor) for tensor in self._inputs]

    def outputs(self) -> list[TensorShape]:
        return [self._describe(tensor) for tensor in self._outputs]

    def output_addresses(self) -> list[int | None]:
        return [self._address(tensor) for tensor in self._outputs]

    def delegation(self) -> Delegation | None:
        if self._subgraph != 0:
            return None  # The wrapper lists the nodes of the first subgraph only.
        native = self._native
        nodes = range(native.NumNodes())
        partitions = [node for node in nodes if native.NodeName(node) == "DELEGATE"]
        operators = sorted(set(nodes) - set(partitions))
        producers = {tensor: node for node in operators for tensor in native.NodeOutputs(node).tolist()}
        # Replaced nodes stay in the list: a partition holds those between its inputs and its outputs.
        taken: set[int] = set()
        for partition in partitions:
            boundary = set(native.NodeInputs(partition).tolist())
            pending = native.NodeOutputs(partition).tolist()
            while pending:
                node = producers.get(tensor := pending.pop())
                if node is not None and tensor not in boundary and node not in taken:
                    taken.add(node)
                    pending += native.NodeInputs(node).tolist()
        return Delegation(
            delegate="XNNPACK",
            operators=len(operators),
            delegated_operators=len(taken),
            share=len(taken) / len(operators) if operators else 0,
            partitions=len(partitions),
        )

    def _describe(self, tensor: int) -> TensorShape:
        dtype = np.dtype(self._native.TensorType(tensor, self._subgraph))
        try:
            name = self._native.TensorName(tensor, self._subgraph)
        except UnicodeDecodeError as error:
            name = tflite.text(error.object)
        return TensorShape(
            name=name,
            shape=self._native.TensorSize(tensor, self._subgraph).tolist(),
            dtype="string" if dtype.kind in "SUO" else dtype.name,
        )

    def _address(self, tensor: int) -> int | None:
        if self._describe(tensor).dtype == "string":
            return None  # Strings are written to new memory in every run.
        try:
            view = self._native.tensor(self._native, tensor, self._subgraph)
        except ValueError:
            return None
        # A scalar comes as a copy, which shows only that it has memory.
        return int(view.ctypes.data) if isinstance(view, np.ndarray) else 0


def load(request: Load) -> Session:
    if request.device != Device.CPU:
        raise RunError("device_missing", f"this machine offers no {request.device}; use the device CPU")
    try:
        return Session(request, OpResolverType.AUTO)
    except (ValueError, RuntimeError) as error:
        raise RunError("load_failed", f"LiteRT cannot load the model: {one_line(error)}") from None


def verify(path: Path) -> None:
    try:
        Interpreter(model_path=str(path), experimental_op_resolver_type=_PLAIN)
    except ValueError as error:
        # A model may need operators that only some machine has, so other complaints wait for its job.
        if "not a valid Flatbuffer" in str(error):
            raise tflite.damaged("LiteRT's verifier rejects it") from None


def objection(request: Load) -> str | None:
    try:
        Session(request, _PLAIN)
    except (ValueError, RuntimeError) as error:
        return one_line(error).replace(str(request.model), "the model")
    return None
