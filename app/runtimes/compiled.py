"""One graph of a TFLite model as LiteRT's compiled model, which alone has the GPU and the profiler."""

import contextlib
import ctypes
import math
from collections.abc import Iterator
from ctypes import c_int, c_size_t, c_void_p
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.graph import tflite
from app.runtimes import c_api
from app.runtimes.c_api import call, get
from app.runtimes.protocol import UNTIMED, Load, Phase
from benchd import Device
from benchd.catalog import TensorShape

OPERATOR_EVENT, KERNEL_EVENT = 2, 8
CAPACITY = 524_288
"""The events that the profiler holds."""


class Event(NamedTuple):
    tag: str
    type: int
    start_us: int
    elapsed_us: int
    node: int
    subgraph: int


class Buffer:
    def __init__(self, handle: c_void_p, tensor: TensorShape) -> None:
        self.handle, self.tensor = handle, tensor
        self.on_host = get("GetTensorBufferType", handle, kind=c_int).value == c_api.HOST_MEMORY

    @contextlib.contextmanager
    def locked(self, mode: int) -> Iterator[NDArray[Any]]:
        """Waits for the device, and shows the tensor in the host's memory."""
        address, dtype = c_void_p(), np.dtype(self.tensor.dtype)
        call("LockTensorBuffer", self.handle, ctypes.byref(address), mode)
        try:
            memory = (ctypes.c_char * (math.prod(self.tensor.shape) * dtype.itemsize)).from_address(
                address.value or 0
            )
            yield np.frombuffer(memoryview(memory), dtype).reshape(self.tensor.shape)
        finally:
            call("UnlockTensorBuffer", self.handle)


class Compiled:
    def __init__(self, request: Load, phase: Phase = UNTIMED, *, traced: bool = False) -> None:
        accelerators = c_api.CPU | (c_api.GPU if request.device == Device.GPU else 0)
        kernels = "" if request.xnnpack else 'kernel_mode = "builtin"'
        texts = {"cpu_options": f"num_threads = {request.threads}\n{kernels}"}
        if traced:
            texts["runtime_options_string"] = "enable_profiling = true"
        # An accelerator cannot resize what it has compiled, so the shapes go into the model.
        self._content = np.frombuffer(
            tflite.with_shapes(request.model, request.subgraph, request.shapes), np.uint8
        )
        root = tflite.root(request.model)
        graphs = [root.SignatureDefs(at).SubgraphIndex() for at in range(root.SignatureDefsLength())]
        self._signature = c_size_t((graphs or [0]).index(request.subgraph))
        self._graph = root.Subgraphs(request.subgraph)
        with phase("create"):
            self._environment = c_api.environment(accelerators)
            address, size = c_void_p(self._content.ctypes.data), c_size_t(self._content.size)
            self._model = get("CreateModelFromBuffer", self._environment, address, size)
            self._compiled = get(
                "CreateCompiledModel", self._environment, self._model, c_api.options(accelerators, texts)
            )
        inputs, outputs = tflite.graph_ends(request.model, request.subgraph)
        with phase("allocate"):
            layouts = (c_api.Layout * len(outputs))()
            call(
                "GetCompiledModelOutputTensorLayouts",
                self._compiled,
                self._signature,
                c_size_t(len(outputs)),
                layouts,
                True,
            )
            self.inputs = [
                self._buffer("Input", at, tensor, self._input_layout(at)) for at, tensor in enumerate(inputs)
            ]
            self.outputs = [
                self._buffer("Output", at, tensor, layouts[at]) for at, tensor in enumerate(outputs)
            ]
        self._arguments: list[Any] = [self._compiled, self._signature]
        for buffers in (self.inputs, self.outputs):
            self._arguments += (
                c_size_t(len(buffers)),
                (c_void_p * len(buffers))(*(each.handle for each in buffers)),
            )
        self._awaited = [buffer.handle for buffer in self.outputs if not buffer.on_host]
        self._address = ctypes.byref(c_void_p())

    def _input_layout(self, position: int) -> Any:
        return get(
            "GetCompiledModelInputTensorLayout",
            self._compiled,
            self._signature,
            c_size_t(position),
            kind=c_api.Layout,
        )

    def _buffer(self, side: str, position: int, index: int, layout: Any) -> Buffer:
        tensor = get(
            f"GetSignature{side}TensorByIndex",
            get("GetModelSignature", self._model, self._signature),
            c_size_t(position),
        )
        kind = c_api.TensorType(get("GetRankedTensorType", tensor, kind=c_api.TensorType).element, layout)
        wanted = get(
            f"GetCompiledModel{side}BufferRequirements", self._compiled, self._signature, c_size_t(position)
        )
        handle = get(
            "CreateManagedTensorBufferFromRequirements", self._environment, ctypes.byref(kind), wanted
        )
        stored = self._graph.Tensors(index)
        return Buffer(
            handle,
            TensorShape(
                name=tflite.text(stored.Name()), shape=layout.shape, dtype=tflite.DTYPE_NAMES[stored.Type()]
            ),
        )

    @property
    def operators(self) -> int:
        return int(self._graph.OperatorsLength())

    def run(self) -> None:
        """The GPU's call returns once the work is queued. Only reading an output waits for it."""
        call("RunCompiledModel", *self._arguments)
        for handle in self._awaited:
            call("LockTensorBuffer", handle, self._address, c_api.READ)
            call("UnlockTensorBuffer", handle)

    def trace(self) -> list[Event]:
        """One run's events. The profiler drops those past its capacity, so it is reset each time."""
        profiler = get("CompiledModelGetProfiler", self._compiled)
        call("ResetProfiler", profiler)
        call("StartProfiler", profiler)
        self.run()
        call("StopProfiler", profiler)
        events = (c_api.Event * get("GetNumProfilerEvents", profiler, kind=c_int).value)()
        call("GetProfilerEvents", profiler, len(events), events)
        return [
            Event(tflite.text(e.tag), e.type, e.start_us, e.elapsed_us, e.node, e.subgraph) for e in events
        ]

    def close(self) -> None:
        library = c_api.library()
        for buffer in self.inputs + self.outputs:
            library.LiteRtDestroyTensorBuffer(buffer.handle)
        library.LiteRtDestroyCompiledModel(self._compiled)
        library.LiteRtDestroyModel(self._model)
