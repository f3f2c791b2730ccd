"""The contract between the harness, which owns the clock, and a runtime."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol, runtime_checkable

from numpy.typing import NDArray

from app.runtimes.devices import DeviceSetup
from benchd import Device
from benchd.catalog import ModelFacts, TensorShape
from benchd.latency import Delegation, RuntimeInfo

Phase = Callable[[str], contextlib.AbstractContextManager[object]]
"""Times a block that is the runtime's own work: `create` or `allocate`."""
UNTIMED: Phase = contextlib.nullcontext
_MOST_CHARACTERS = 600


@dataclass(frozen=True)
class Load:
    model: Path | bytes
    subgraph: int = 0
    device: Device = Device.CPU
    setup: DeviceSetup = field(default_factory=DeviceSetup)
    threads: int = 1
    xnnpack: bool = True
    shapes: Mapping[int, list[int]] = field(default_factory=dict)
    """New shapes, by input position."""
    external_data: Mapping[str, Path] = field(default_factory=dict)


class Hardware(NamedTuple):
    """What stands behind a device."""

    name: str | None = None
    software: bool = False
    holds_outputs: bool = False


class Coverage(NamedTuple):
    """What the device took of a graph. On the CPU, what XNNPACK took."""

    delegate: str
    operators: int
    taken: frozenset[int]
    partitions: int

    def summary(self) -> Delegation:
        return Delegation(
            delegate=self.delegate,
            operators=self.operators,
            delegated_operators=len(self.taken),
            share=len(self.taken) / self.operators if self.operators else 0,
            partitions=self.partitions,
        )


class Sample(NamedTuple):
    """A small model to try a device on."""

    model: bytes
    shape: tuple[int, ...]
    """Of its one input, which is float32."""


class Session(Protocol):
    """A loaded model with its tensors allocated. Inputs and outputs are known by position."""

    hardware: Hardware

    @property
    def invoke(self) -> Callable[[], object]:
        """The call that is timed. It returns once every output is ready, and raises RuntimeError."""

    def write(self, position: int, values: NDArray[Any]) -> None: ...

    def read(self, position: int) -> NDArray[Any]:
        """A copy of an output."""

    def read_into(self, position: int, target: NDArray[Any]) -> None: ...

    def viewer(self, position: int, *, output: bool) -> Callable[[], NDArray[Any]] | None:
        """Gives the tensor's own memory, which holds until the next run. None where the host cannot reach it."""

    def shape_of(self, position: int, *, output: bool) -> Sequence[int]:
        """Asks the runtime."""

    def reset_state(self) -> None:
        """Clears variable tensors."""

    def inputs(self) -> list[TensorShape]: ...

    def outputs(self) -> list[TensorShape]: ...

    def output_addresses(self) -> list[int | None]:
        """Where each output's memory is now, or None where it has none yet."""

    def coverage(self) -> Coverage | None:
        """Ask after the last run: it may load the model again, in this session's place."""

    def close(self) -> None:
        """Frees the model. Only a profile needs to, as a worker's end frees all."""


@runtime_checkable
class Borrower(Protocol):
    """A session that runs on the caller's arrays, and makes new ones for its outputs."""

    def lend(self, position: int, values: NDArray[Any]) -> None: ...


@runtime_checkable
class Exchanger(Protocol):
    """A session in which an output's buffer and an input's can change places."""

    def await_least(self) -> None:
        """From now on a run waits only for its smallest output, as waiting fetches it from the device."""

    def can_exchange(self, output: int, input: int) -> bool: ...

    def exchange(self, pairs: Sequence[tuple[int, int]]) -> Callable[[], None]:
        """From pairs of output and input, the call that makes them change places."""


class Adapter(Protocol):
    """What an adapter's module provides."""

    INFO: RuntimeInfo

    def load(self, request: Load, phase: Phase = UNTIMED) -> Session:
        """Raises RunError."""

    def inspect(self, path: Path) -> ModelFacts:
        """Raises InvalidError."""

    def load_error(self, request: Load) -> str | None:
        """Why the model cannot be loaded so, found without preparing it for a device."""

    def sample(self) -> Sample: ...


def one_line(error: Exception | str) -> str:
    """A runtime's complaint, fit to stand inside a message."""
    return " ".join(str(error).split()).rstrip(".")[:_MOST_CHARACTERS]
