"""A comparison on a phone: each pair is two processes, one after the other in a random order."""

import math
import random
import statistics
from collections.abc import Callable
from typing import Any

import numpy as np

from app.errors import RunError
from app.host.messages import Progress
from app.measure.inputs import ModelInputs
from app.messages import JobContext, Outcome
from app.targets.local.pair_runner import Arena, Turn
from app.targets.local.pairs import Schedule, blaming
from app.targets.remote import facts, latency
from app.targets.remote.driver import Driver
from benchd import CompareJob, LatencyJob, LatencyResult, Notice, Profile
from benchd.reports import BackgroundLoad

_PROCESS_MS, _MOST_RUNS = 200, 2000
_FINE_MS = 0.2
"""The binary prints a median in whole microseconds. Below this that is too coarse, and the mean serves."""


class PhoneArena(Arena):
    ties_operators = False

    def __init__(self, driver: Driver, context: JobContext, tell: Callable[[Progress], None]) -> None:
        super().__init__(context, tell)
        self._driver = driver
        self._staged: dict[str, latency.Staged] = {}
        self._printed: dict[str, list[dict[str, Any]]] = {}

    def trial(self, side: str, job: LatencyJob, tell: Callable[[Progress], None]) -> Outcome:
        model_inputs = ModelInputs.of(job, self._context.files)
        outcome, self._staged[side] = latency.trial(self._driver, job, model_inputs, tell, keep=True)
        return outcome

    def begin(self, job: CompareJob, trials: dict[str, LatencyResult]) -> None:
        sides = job.sides.values()
        pause_ms = max(1000 / side.rate_per_s if side.rate_per_s else side.delay_ms or 0 for side in sides)
        run_ms = pause_ms + max(0.001, *(each.mean_ms for each in trials.values()))
        self._trials, self._warmup = trials, Schedule.of(job, run_ms).warmup
        self._runs = min(max(round(_PROCESS_MS / run_ms), 1), _MOST_RUNS)
        has_medians = all((each.p50_ms or 0) >= _FINE_MS for each in trials.values())
        self._statistic = "p50_ms" if has_medians else "mean_ms"

    def play(self, chance: random.Random) -> dict[str, Turn]:
        turns = {}
        for side in chance.sample(list(self._staged), len(self._staged)):
            staged = self._staged[side]
            given = staged.flags | {"num_runs": self._runs, "warmup_runs": self._warmup}
            with blaming(side):
                figures = self._driver.run(staged.job, given, logs=False).run.figures
                if not figures[self._statistic]:
                    raise RunError(
                        "invoke_failed", "its runs take under a microsecond, which the binary cannot time"
                    )
            self._printed.setdefault(side, []).append(figures)
            turns[side] = Turn(figures[self._statistic], figures["load_ms"], figures["iterations"])
        return turns

    def load(self) -> BackgroundLoad:
        return facts.condition(self._driver.adb).load()

    def result(self, side: str) -> LatencyResult:
        """Percentiles do not follow from each process's own. The other figures do, as all made as many runs."""
        printed = self._printed[side]
        means = [each["mean_ms"] for each in printed]
        within = statistics.fmean(each.get("stddev_ms", 0) ** 2 for each in printed)
        return self._trials[side].model_copy(
            update={
                **dict.fromkeys(("p50_ms", "p95_ms", "throughput_items_per_s")),
                **{
                    name: statistics.median(each[name] for each in printed)
                    for name in ("load_ms", "first_call_ms")
                },
                "mean_ms": statistics.fmean(means),
                "stddev_ms": math.sqrt(within + np.var(means)),
                "min_ms": min(each["min_ms"] for each in printed),
                "max_ms": max(each["max_ms"] for each in printed),
                "warmup": self._warmup,
                "iterations": sum(each["iterations"] for each in printed),
            }
        )

    def times_ms(self, side: str) -> list[float]:
        return []

    def profile(self, side: str, limit_s: float) -> tuple[Profile | None, list[Notice]]:
        staged = self._staged[side]
        job = staged.job.model_copy(update={"iterations": self._runs})
        return latency.profile(self._driver, latency.Staged(job, staged.flags), limit_s)
