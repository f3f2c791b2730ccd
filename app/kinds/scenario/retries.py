"""Sets a worker that failed aside, and starts it again later."""

import math
import sys
from collections import Counter
from collections.abc import Callable

from app.errors import ServiceError
from app.scheduling.state import ScenarioState
from benchd import Notice

_MAX_FAILURES_IN_A_ROW = 3
"""In a run without a time limit, requests stop waiting for a worker after this many failures in a row."""


class Retries:
    def __init__(self, start: Callable[[int], None], retry_after_us: float, end_us: float) -> None:
        """`start` does not wait for the worker to load."""
        self._start, self._retry_after_us, self._end_us = start, retry_after_us, end_us
        self.retry_at_us: dict[int, float] = {}
        """When to restart each worker that is set aside. Infinite for one that is loading again."""
        self.in_a_row: dict[int, int] = {}
        self.failures: Counter[int] = Counter()
        self.warnings: list[Notice] = []

    def set_aside(
        self, state: ScenarioState, worker: int, error: ServiceError, sent_us: float, now_us: float
    ) -> None:
        """`sent_us` is when its last task was sent."""
        message = f"worker {worker} was set aside after {now_us / 1000:,.0f} ms: {error}"
        print(message, file=sys.stderr)
        if not self.failures[worker]:
            self.warnings.append(Notice(code="worker_failed", message=message))
        self.failures[worker] += 1
        self.in_a_row[worker] = self.in_a_row.get(worker, 0) + 1
        if worker not in self.retry_at_us:
            state.failed(worker, sent_us, now_us)
        self.retry_at_us[worker] = now_us + self._retry_after_us

    def restore(self, state: ScenarioState, worker: int) -> None:
        del self.retry_at_us[worker]
        state.planner.restore(worker)

    def restart_due(self, state: ScenarioState, now_us: float) -> float:
        """Restarts the workers whose retry interval has passed. Returns when to check again."""
        if not self.retry_at_us:
            return math.inf
        for worker, retry_at_us in self.retry_at_us.items():
            if retry_at_us <= now_us:
                self._start(worker)
                self.retry_at_us[worker] = math.inf
        keep_failing = all(self.in_a_row[worker] >= _MAX_FAILURES_IN_A_ROW for worker in self.retry_at_us)
        if now_us >= self._end_us or (keep_failing and self._end_us == math.inf):
            state.give_up_waiting(now_us)
        return min(*self.retry_at_us.values(), self._end_us if now_us < self._end_us else math.inf)
