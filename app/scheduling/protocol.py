"""What schedulers see and decide. Times are microseconds from the start of the run."""

import math
from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import dataclass, field
from typing import NamedTuple


@dataclass(frozen=True, eq=False, slots=True)
class Subgraph:
    """Some of a model's units, loaded on one worker."""

    id: int
    model: int
    worker: int
    units: int


@dataclass(eq=False, slots=True)
class Request:
    id: int
    model: int
    scheduled_us: float = 0
    """When it was due. Its latency and its deadline count from here, however late it was released."""
    deadline_us: float = math.inf
    frame: int = 0
    batch: int = 0
    """Identifies the requests that were released together with it."""
    fixed_worker: int = 0
    done: int = 0
    """The units that have run."""
    last_worker: int = -1
    reserved: Subgraph | None = None

    released_us: float = 0
    ready_us: float = 0
    started_us: float = math.nan
    waited_us: float = 0
    inference_us: float = 0
    steps: int = 0
    emulated: bool = False

    @property
    def stage(self) -> tuple[int, int, int, Subgraph | None]:
        """Requests at the same stage share their best plan."""
        return self.model, self.done, self.last_worker, self.reserved


class Plan(NamedTuple):
    finish_us: float
    """From now."""
    steps: tuple[Subgraph, ...]
    reservation: Subgraph | None = None


_SMOOTHING = 0.05
_MAX_STRETCH = 3


@dataclass(slots=True)
class ModelStats:
    """One model's demand, and its measured behaviour so far."""

    slo_us: float = math.inf
    requests_per_us: float = 0
    used_us: float = 0
    completed: int = 0
    stretch: list[float] = field(default_factory=lambda: [1.0, 1.0])
    """The time from dispatch to reply, divided by the estimate: [alone, beside a busy worker]."""
    deviation: list[float] = field(default_factory=lambda: [0.05, 0.05])

    @property
    def service_us(self) -> float:
        return self.used_us / self.completed if self.completed else math.inf

    def observe(self, taken_us: float, expected_us: float, is_crowded: bool) -> None:
        self.used_us += taken_us
        stretch = taken_us / expected_us if expected_us > 1 else taken_us
        miss = (stretch if stretch < _MAX_STRETCH else _MAX_STRETCH) - self.stretch[is_crowded]
        self.stretch[is_crowded] += _SMOOTHING * miss
        self.deviation[is_crowded] += _SMOOTHING * (abs(miss) - self.deviation[is_crowded])


class Situation(NamedTuple):
    now_us: float
    idle: Sequence[int]
    """Workers with nothing running or queued, in ascending order. One that overruns its estimate is not idle."""
    waits_us: Sequence[float]
    """By worker id: the expected time until it is free. Infinite for one that is missing or set aside."""
    reserved_us: Sequence[float]
    model_stats: Sequence[ModelStats] = ()
    """By model."""


class Costs(NamedTuple):
    plan: Callable[[Request, Sequence[float]], Plan]
    """The earliest way to finish a request, given each worker's wait."""
    expected_us: Callable[[Subgraph], float]
    whole: Callable[[int, int], Subgraph | None]
    """Given a model and a worker, returns the subgraph that holds the whole model there."""
    starters: Callable[[Request], Set[int]]
    """The workers that could run a request's next step."""


class Dispatch(NamedTuple):
    request: Request
    subgraph: Subgraph
    reservation: Subgraph | None = None


class Drop(NamedTuple):
    request: Request
    steps: tuple[Subgraph, ...]
    """The plan that would have come too late."""


Decision = Dispatch | Drop
Schedule = Callable[[Iterable[Request], Situation, Costs], Iterable[Decision]]
"""A scheduler. It changes none of its arguments, and each request that it sees has a worker that can run it.

With every worker idle it must dispatch or drop something. Unless it is `fixed`, it is asked only while one is idle."""
Predetermined = Callable[[Iterable[Request], int | None, Sequence[int], Costs], Iterable[Request]]
"""Returns the requests that a scheduler would give, in order, to whichever worker finishes next.

Its arguments are the queue, the window's size, the workers (all busy) and the costs. No model is split.
"""
