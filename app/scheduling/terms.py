"""What schedulers see and decide. Times are microseconds from the start of the run."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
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
    """Its source's own name for the requests released with it."""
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
        """Requests at one stage have one best plan."""
        return self.model, self.done, self.last_worker, self.reserved


class Plan(NamedTuple):
    finish_us: float
    """From now."""
    steps: tuple[Subgraph, ...]
    reservation: Subgraph | None = None


class Situation(NamedTuple):
    now_us: float
    idle: Sequence[int]
    """Workers with nothing running or queued, in ascending order. One that overruns its estimate is not idle."""
    waits_us: Sequence[float]
    """By worker id: the expected time until it is free. Infinite for one that is missing or set aside."""
    reserved_us: Sequence[float]


class Costs(NamedTuple):
    plan: Callable[[Request, Sequence[float]], Plan]
    """The earliest way to finish a request, given each worker's wait."""
    expected_us: Callable[[Subgraph], float]
    whole: Callable[[int, int], Subgraph | None]
    """A model's one subgraph on a worker."""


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
"""A scheduler. It changes none of its arguments, and each request that it sees has a worker that can run it."""
Foresee = Callable[[Iterable[Request], int | None, Sequence[int], Costs], Iterable[Request]]
"""From the queue, the window's size and the workers, all busy: the requests that a scheduler would give to
whichever of them finishes next, whenever that is. Every model runs whole."""
