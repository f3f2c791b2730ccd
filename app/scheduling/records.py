"""The records of a run: a packed row for each request, and for each step (one run of a subgraph).

The rows are stored as they are, so a field may be added but none may change its name or meaning.
"""

import struct
from collections import Counter
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.scheduling.planner import Task
from app.scheduling.protocol import Request


class RequestOutcome(IntEnum):
    """Stored in the field `fate`."""

    COMPLETED = 0
    DROPPED_SLO = 1
    DROPPED_BACKLOG = 2
    FAILED_WORKER = 3
    FAILED_NO_WORKER = 4


DROPPED = RequestOutcome.DROPPED_SLO, RequestOutcome.DROPPED_BACKLOG
FAILED = RequestOutcome.FAILED_WORKER, RequestOutcome.FAILED_NO_WORKER
REQUESTS, STEPS = "requests", "steps"
"""The names of the two series in the store."""


class Timing(NamedTuple):
    """A task's times, as its worker measured them. The span from start to end includes copying tensors."""

    began_us: float
    ended_us: float
    inference_us: float


@dataclass(slots=True)
class RunCounters:
    """What the planner did during a run, and how often workers failed."""

    passes: int = 0
    planning_us: float = 0
    taken_ahead: int = 0
    failures: Counter[int] = field(default_factory=Counter)
    """By worker."""


class _Rows:
    def __init__(self, **fields: str) -> None:
        self.pack = struct.Struct("<" + "".join(fields.values())).pack
        self.data = bytearray()
        self._dtype = np.dtype([(name, f"<{code}") for name, code in fields.items()])

    def __len__(self) -> int:
        return len(self.data) // self._dtype.itemsize

    def array(self) -> NDArray[Any]:
        return np.frombuffer(bytes(self.data), self._dtype)


class RunRecords:
    def __init__(self) -> None:
        self._requests = _Rows(
            id="I", model="B", frame="I", fate="B", worker="b", emulated="?", steps="B",
            scheduled_us="d", released_us="d", started_us="d", ended_us="d", waited_us="d", inference_us="d",
        )  # fmt: skip
        self._steps = _Rows(
            request="I",
            subgraph="H",
            failed="?",
            began_us="d",
            ended_us="d",
            inference_us="d",
            expected_us="d",
        )

    @property
    def step_count(self) -> int:
        return len(self._steps)

    def add_request(self, request: Request, outcome: RequestOutcome, ended_us: float) -> None:
        self._requests.data += self._requests.pack(
            request.id, request.model, request.frame, outcome, request.last_worker, request.emulated, request.steps,
            request.scheduled_us, request.released_us, request.started_us, ended_us, request.waited_us,
            request.inference_us,
        )  # fmt: skip

    def add_step(self, task: Task, timing: Timing, failed: bool = False) -> None:
        self._steps.data += self._steps.pack(
            task.request.id, task.subgraph.id, failed, *timing, task.expected_us
        )

    def requests(self) -> NDArray[Any]:
        """In the order of their release."""
        rows = self._requests.array()
        return rows[np.argsort(rows["id"])]

    def steps(self) -> NDArray[Any]:
        return self._steps.array()
