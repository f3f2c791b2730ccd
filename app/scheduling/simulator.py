"""Runs a scenario on a virtual clock, with workers that only let time pass."""

import functools
import math
import random
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from app.scheduling.distribution import TimingDistribution
from app.scheduling.protocol import Request, Subgraph
from app.scheduling.records import RunCounters, Timing
from app.scheduling.state import ScenarioState

_PASSES_PER_REPORT = 8192
_MAX_PREFETCHED = 256


class Footprint(NamedTuple):
    """The threads and CPUs that a worker uses."""

    threads: int
    cpus: frozenset[int]
    """Empty if its work is done elsewhere."""


@dataclass(slots=True)
class _Running:
    began_us: float
    ends_us: float
    span_us: float
    """The task's full duration if the workers that are busy now stayed busy."""
    spans_us: tuple[float, float]
    """Alone and crowded."""
    copy_us: float


class Simulator:
    """A described worker has no footprint. It is not on this machine, so it shares no CPU with the others."""

    def __init__(
        self,
        distributions: Sequence[TimingDistribution],
        footprints: Mapping[int, Footprint],
        seed: int,
        transfer_us: Callable[[Request, Subgraph], float] = lambda request, subgraph: 0,
    ) -> None:
        """`transfer_us` is the time to move a later step's inputs, where its distribution does not include that."""
        self._transfer_us = transfer_us
        self._distributions, self._footprints = distributions, footprints
        self._random = random.Random(seed).random
        self._running: dict[int, _Running] = {}
        self._crowding = functools.lru_cache(4096)(self._find_crowding)
        self.counters = RunCounters()

    def _find_crowding(self, worker: int, busy: frozenset[int]) -> tuple[bool, float]:
        """Returns whether other workers are busy, and the slowdown from sharing CPUs with them."""
        if not (own := self._footprints.get(worker)):
            return False, 1
        others = [self._footprints[each] for each in busy - {worker} if each in self._footprints]
        threads = own.threads + sum(each.threads for each in others if each.cpus & own.cpus)
        return bool(others), max(threads / max(len(own.cpus), own.threads), 1)

    def _start(self, request: Request, subgraph: Subgraph, now_us: float, dispatched: bool) -> None:
        alone_us, crowded_us, copy_us, dispatch_us = self._distributions[subgraph.id]
        alone_us, crowded_us = alone_us or crowded_us, crowded_us or alone_us
        copy_us += self._transfer_us(request, subgraph) if request.done else 0
        quantile = self._random()
        spans_us = (
            alone_us[int(quantile * len(alone_us))] + copy_us,
            crowded_us[int(quantile * len(crowded_us))] + copy_us,
        )
        began_us = now_us + dispatch_us[int(self._random() * len(dispatch_us))] if dispatched else now_us
        self._running[subgraph.worker] = _Running(
            began_us, began_us + spans_us[0], spans_us[0], spans_us, copy_us
        )

    def _next_end(self, now_us: float) -> tuple[float, int]:
        """Returns the next end time and its worker, after rescaling each task for the workers that are busy now."""
        busy, soonest = frozenset(self._running), (math.inf, -1)
        for worker, task in self._running.items():
            is_crowded, factor = self._crowding(worker, busy)
            if (span_us := task.spans_us[is_crowded] * factor) != task.span_us:
                since_us = max(now_us, task.began_us)
                task.ends_us = since_us + (task.ends_us - since_us) * span_us / task.span_us
                task.span_us = span_us
            if task.ends_us < soonest[0]:
                soonest = task.ends_us, worker
        return soonest

    def run(
        self,
        state: ScenarioState,
        plans_ahead: bool,
        stopwatch_us: Callable[[], float],
        on_progress: Callable[[float], None],
    ) -> None:
        """The stopwatch times the planner for the report, and never moves the virtual clock."""
        now_us, counters = 0.0, self.counters
        while True:
            started_us = stopwatch_us()
            starts = state.advance(now_us)
            offered = deque(state.planner.predetermined(_MAX_PREFETCHED)) if plans_ahead else None
            counters.planning_us += stopwatch_us() - started_us
            counters.passes += 1
            for request, subgraph, _ in starts:
                self._start(request, subgraph, now_us, dispatched=True)
            if state.over:
                return
            if not counters.passes % _PASSES_PER_REPORT:
                on_progress(min(state.traffic.done(now_us), 1))
            now_us = self._run_until_next_pass(state, now_us, offered)

    def _run_until_next_pass(
        self, state: ScenarioState, now_us: float, offered: deque[Request] | None
    ) -> float:
        while True:
            ends_us, worker = self._next_end(now_us)
            if (release_us := state.next_release_us) < ends_us:
                return max(now_us, release_us)
            assert worker in self._running, "the scheduler leaves requests waiting while every worker is idle"
            task, now_us = self._running.pop(worker), ends_us
            inference_us = max(now_us - task.began_us - task.copy_us, 0)
            state.finished(worker, Timing(task.began_us, now_us, inference_us), now_us)
            if not offered:
                return now_us
            request = offered.popleft()
            self._start(request, state.prefetched(worker, request, now_us), now_us, dispatched=False)
            self.counters.taken_ahead += 1
