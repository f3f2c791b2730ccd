"""TFLite's `Interpreter`, which LiteRT and tflite-runtime both have.

The public class reaches only the first subgraph, and its signature runner copies every tensor on each
call. The native wrapper inside it does neither, so sessions use that.
"""

import copy
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.errors import RunError
from app.host import places
from app.models.tflite import flatbuffer, networks
from app.runtimes import protocol
from app.runtimes.devices import no_route
from app.runtimes.libraries import why_unloadable
from app.runtimes.protocol import UNTIMED, Coverage, Hardware, Load, Phase, SampleModel, one_line
from benchd import Device, Runtime
from benchd.catalog import TensorShape


@dataclass(frozen=True)
class Interpreters:
    """The adapter's calls, for one package."""

    runtime: Runtime
    package: Any
    """Its `interpreter` module."""
    custom_operators: tuple[Callable[[int], None], ...] = ()

    def open(self, request: Load) -> Any:
        kinds, model = self.package.OpResolverType, request.model
        if isinstance(model, Path) and not places.is_open_to_c(model):
            model = model.read_bytes()
        return self.package.InterpreterWithCustomOps(
            **({"model_content": model} if isinstance(model, bytes) else {"model_path": str(model)}),
            custom_op_registerers=list(self.custom_operators),
            num_threads=request.threads,
            experimental_op_resolver_type=kinds.AUTO
            if request.default_delegate
            else kinds.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
        )

    def delegate(self, request: Load) -> Any:
        setup = request.setup
        if setup.dispatch and not setup.delegate:
            raise RunError(
                "device_missing",
                f"{self.runtime} takes no dispatch library; use the runtime {Runtime.LITERT}",
            )
        if not setup.delegate:
            raise no_route(request.device, self.runtime, "delegate")
        setup.enter()
        # The package's destructor stumbles over a delegate that was not made, so it gets none.
        kind = type("Delegate", (self.package.Delegate,), {"__del__": lambda self: None})
        try:
            return kind(setup.delegate, dict(setup.options))
        except (OSError, AttributeError) as error:
            fix = "install it with the libraries that it needs, or mend `delegate` in the device file"
            cause = why_unloadable(setup.delegate, error)
        except ValueError as error:
            fix = "check that the device is attached and free, that this user may open it, and its `options`"
            cause = one_line(error) or "it gave no reason"
        raise RunError(
            "device_missing",
            f"the {request.device}'s delegate {Path(setup.delegate).name} did not load ({cause}); {fix}",
        )

    def load(self, request: Load, phase: Phase = UNTIMED) -> "Session":
        try:
            return Session(self, request, phase)
        except (ValueError, RuntimeError) as error:
            raise RunError(
                "load_failed", f"{self.runtime} cannot load the model: {_words(error, request)}"
            ) from None

    def verify(self, path: Path) -> None:
        try:
            self.open(Load(path, default_delegate=False))
        except ValueError as error:
            # A model may need operators that only some machine has, so other complaints wait for its job.
            if "not a valid Flatbuffer" in str(error):
                raise flatbuffer.damaged("LiteRT's verifier rejects it") from None

    def load_error(self, request: Load) -> str | None:
        try:
            Session(self, replace(request, default_delegate=False), UNTIMED)
        except (ValueError, RuntimeError) as error:
            return _words(error, request)
        return None


def sample() -> SampleModel:
    return SampleModel(networks.conv_chain(1, size=8, channels=4), (1, 8, 8, 4))


def _words(error: Exception, request: Load) -> str:
    words = one_line(error)
    return words.replace(str(request.model), "the model") if isinstance(request.model, Path) else words


class Session(protocol.Session):
    def __init__(self, interpreters: Interpreters, request: Load, phase: Phase) -> None:
        self._interpreters, self._request = interpreters, request
        self._subgraph = subgraph = request.subgraph
        with phase("create"):
            self._interpreter = interpreters.open(request)
        self._native = native = self._interpreter._interpreter
        self._inputs, self._outputs = flatbuffer.graph_ends(request.model, subgraph)
        with phase("allocate"):
            for position, shape in request.shapes.items():
                native.ResizeInputTensor(self._inputs[position], np.array(shape, np.int32), False, subgraph)
        self._device_nodes: range | None = None
        if request.device != Device.CPU:
            before = native.NumNodes()
            with phase("create"):
                self._delegate = interpreters.delegate(request)
                native.ModifyGraphWithDelegate(self._delegate._get_native_delegate_pointer())
            self._device_nodes = range(before, native.NumNodes())
            setup = request.setup
            self.hardware = Hardware(setup.name or Path(setup.delegate or "").name, setup.software)
        with phase("allocate"):  # XNNPACK takes what is left, and packs its weights.
            if interpreters.runtime == Runtime.TFLITE_RUNTIME and request.default_delegate:
                native.AllocateTensors()  # It applies XNNPACK only when no graph is named.
            native.AllocateTensors(subgraph)
        self.invoke = partial(native.Invoke, subgraph)

    def sibling(self, subgraph: int, phase: Phase) -> "Session":
        other = copy.copy(self)
        other._subgraph, other.invoke = subgraph, partial(self._native.Invoke, subgraph)
        other._inputs, other._outputs = flatbuffer.graph_ends(self._request.model, subgraph)
        with phase("allocate"):
            self._native.AllocateTensors(subgraph)
        return other

    def write(self, position: int, values: NDArray[Any]) -> None:
        if values.size:
            self._native.SetTensor(self._inputs[position], values, self._subgraph)

    def read(self, position: int) -> NDArray[Any]:
        tensor = self._outputs[position]
        shape = self._native.TensorSize(tensor, self._subgraph).tolist()  # A list is quicker to search.
        if 0 in shape:  # The wrapper refuses an empty one.
            return np.empty(shape, self._native.TensorType(tensor, self._subgraph))
        return np.asarray(self._native.GetTensor(tensor, self._subgraph))

    def read_into(self, position: int, target: NDArray[Any]) -> None:
        if target.size:
            target[...] = self._native.tensor(self._native, self._outputs[position], self._subgraph)

    def viewer(self, position: int, *, output: bool) -> Callable[[], NDArray[Any]] | None:
        tensor = (self._outputs if output else self._inputs)[position]
        if not self._address(tensor):
            return None
        look = partial(self._native.tensor, self._native, tensor, self._subgraph)

        def view() -> NDArray[Any]:
            try:
                return look()  # type: ignore[no-any-return]
            except ValueError:  # A dynamic output may have become empty.
                return self.read(position)

        return view if output else look

    def shape_of(self, position: int, *, output: bool) -> Sequence[int]:
        tensor = (self._outputs if output else self._inputs)[position]
        return tuple(self._native.TensorSize(tensor, self._subgraph).tolist())

    def reset_state(self) -> None:
        self._native.ResetVariableTensors()

    def inputs(self) -> list[TensorShape]:
        return [self._describe(tensor) for tensor in self._inputs]

    def outputs(self) -> list[TensorShape]:
        return [self._describe(tensor) for tensor in self._outputs]

    def output_addresses(self) -> list[int | None]:
        return [self._address(tensor) for tensor in self._outputs]

    def shapes(self) -> dict[int, list[int]]:
        """Of every tensor in the graph."""
        tensors = range(flatbuffer.root(self._request.model).Subgraphs(self._subgraph).TensorsLength())
        return {tensor: self._native.TensorSize(tensor, self._subgraph).tolist() for tensor in tensors}

    def unallocated(self) -> list[int]:
        """The tensors that have no memory yet."""
        return [tensor for tensor in self.shapes() if self._address(tensor) is None]

    def close(self) -> None:
        del self.invoke, self._native, self._interpreter
        if self._device_nodes is not None:
            self._interpreters.package.Delegate.__del__(self._delegate)

    def coverage(self) -> Coverage:
        if self._subgraph != 0:  # The wrapper lists the nodes of the first subgraph only.
            model = flatbuffer.with_graph_first(self._request.model, self._subgraph)
            return self._interpreters.load(replace(self._request, model=model, subgraph=0)).coverage()
        native = self._native
        operators = [node for node in range(native.NumNodes()) if native.NodeName(node) != "DELEGATE"]
        if self._device_nodes is None:
            partitions: Any = set(range(native.NumNodes())) - set(operators)
        else:
            partitions = self._device_nodes
        taken = self._inside(partitions, operators)
        return Coverage(self.hardware.name or "XNNPACK", len(operators), taken, len(partitions))

    def _inside(self, partitions: Iterable[int], operators: Iterable[int]) -> frozenset[int]:
        """Replaced nodes stay in the list: a partition holds those between its inputs and its outputs."""
        native = self._native
        producers = {tensor: node for node in operators for tensor in native.NodeOutputs(node).tolist()}
        taken: set[int] = set()
        for partition in partitions:
            boundary = set(native.NodeInputs(partition).tolist())
            pending = native.NodeOutputs(partition).tolist()
            while pending:
                node = producers.get(tensor := pending.pop())
                if node is not None and tensor not in boundary and node not in taken:
                    taken.add(node)
                    pending += native.NodeInputs(node).tolist()
        return frozenset(taken)

    def _describe(self, tensor: int) -> TensorShape:
        dtype = np.dtype(self._native.TensorType(tensor, self._subgraph))
        try:
            name = self._native.TensorName(tensor, self._subgraph)
        except UnicodeDecodeError as error:
            name = flatbuffer.text(error.object)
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
