"""The contract between the harness, which owns the clock, and a runtime."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from numpy.typing import NDArray

from benchd import Device
from benchd.latency import Delegation, RuntimeInfo, TensorShape


@dataclass(frozen=True)
class Load:
    model: Path | bytes
    subgraph: int = 0
    device: Device = Device.CPU
    threads: int = 1
    shapes: Mapping[int, list[int]] = field(default_factory=dict)
    """New shapes, by input position."""


class Session(Protocol):
    """A loaded model with its tensors allocated. Inputs and outputs are known by position."""

    @property
    def invoke(self) -> Callable[[], object]:
        """The call that is timed. It returns once every output is ready, and raises RuntimeError."""

    def write(self, position: int, values: NDArray[Any]) -> None: ...

    def read(self, position: int) -> NDArray[Any]:
        """A copy of an output."""

    def read_into(self, position: int, target: NDArray[Any]) -> None: ...

    def inputs(self) -> list[TensorShape]: ...

    def outputs(self) -> list[TensorShape]: ...

    def output_addresses(self) -> list[int | None]:
        """Where each output's memory is now, or None where it has none yet."""

    def delegation(self) -> Delegation | None: ...


class Adapter(Protocol):
    """What an adapter's module provides."""

    INFO: RuntimeInfo

    def load(self, request: Load) -> Session:
        """Raises RunError."""

    def verify(self, path: Path) -> None:
        """Raises InvalidError if the runtime's own check of the file's structure fails."""

    def objection(self, request: Load) -> str | None:
        """Why the model cannot be loaded so, found without preparing it for a device."""


def one_line(error: Exception) -> str:
    """A runtime's complaint, fit to stand inside a message."""
    return " ".join(str(error).split()).rstrip(".")
