"""Where a comparison's two sides run."""

import random
import statistics
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from app.analysis.statistics import summarise
from app.host.cpus import fastest
from app.host.machine import LoadMeter
from app.host.messages import Progress
from app.host.processes import Parent
from app.measure.profiling import run as profiling
from app.measure.profiling.load_spec import LoadSpec
from app.messages import JobContext, LocalFile, Outcome
from app.targets.local import latency
from app.targets.local.pairs import Contender, Sample, Schedule, run_pair
from app.targets.local.placing import take_cpus
from benchd import CompareJob, Device, LatencyJob, LatencyResult, Level, Notice, Profile
from benchd.pipeline import Tip
from benchd.reports import BackgroundLoad


class Turn(NamedTuple):
    """One side's part in a pair."""

    typical_ms: float
    load_ms: float
    runs: int


class Arena(ABC):
    """Its methods are called in this order."""

    ties_operators = True
    """Whether its profiles say which of the model's operators each time belongs to."""

    def __init__(self, context: JobContext, tell: Callable[[Progress], None]) -> None:
        self._context, self.tell = context, tell

    def model(self, ref: str) -> LocalFile:
        return self._context.files[ref]

    @abstractmethod
    def trial(self, side: str, job: LatencyJob, tell: Callable[[Progress], None]) -> Outcome: ...

    @abstractmethod
    def begin(self, job: CompareJob, trials: dict[str, LatencyResult]) -> None: ...

    @abstractmethod
    def play(self, chance: random.Random) -> dict[str, Turn]:
        """One pair of fresh processes."""

    @abstractmethod
    def load(self) -> BackgroundLoad: ...

    @abstractmethod
    def result(self, side: str) -> LatencyResult:
        """Over all its pairs."""

    @abstractmethod
    def times_ms(self, side: str) -> list[float]: ...

    @abstractmethod
    def profile(self, side: str, limit_s: float) -> tuple[Profile | None, list[Notice]]: ...


class LocalArena(Arena):
    def __init__(self, parent: Parent, context: JobContext) -> None:
        super().__init__(context, parent.send)
        self._parent = parent
        self._load_specs: dict[str, LoadSpec] = {}
        self._pairs: list[dict[str, Sample]] = []

    def trial(self, side: str, job: LatencyJob, tell: Callable[[Progress], None]) -> Outcome:
        outcome, self._load_specs[side] = latency.trial(self._parent, self._context, job, tell)
        return outcome

    def begin(self, job: CompareJob, trials: dict[str, LatencyResult]) -> None:
        tips = {
            side: frozenset(each.pipeline.applied if each.pipeline else ()) for side, each in trials.items()
        }
        threads = max(
            len(each.cpus) if Tip.THREADS in tips[side] else each.threads for side, each in trials.items()
        )
        cpus = take_cpus(self._parent, self._context, threads, job.candidate.cpu_masks)
        if all(side.device == Device.CPU for side in job.sides.values()):  # A driver has threads of its own.
            cpus = fastest(cpus, threads)
        is_masked = any(side.cpu_masks for side in job.sides.values())
        self._contenders = {
            side: Contender(
                job.sides[side].job(), load_spec if is_masked else replace(load_spec, cpus=cpus), tips[side]
            )
            for side, load_spec in self._load_specs.items()
        }
        self._trials = trials
        self._schedule = Schedule.of(job, max(trial.typical_ms for trial in trials.values()))
        self._meter = LoadMeter()

    def play(self, chance: random.Random) -> dict[str, Turn]:
        self._pairs.append(pair := run_pair(self._parent, self._contenders, self._schedule, chance))
        return {
            side: Turn(statistics.median(each.times_ms), each.load_ms, len(each.times_ms))
            for side, each in pair.items()
        }

    def load(self) -> BackgroundLoad:
        return self._meter.read(sum(sample.cpu_s for pair in self._pairs for sample in pair.values()))

    def result(self, side: str) -> LatencyResult:
        trial, samples = self._trials[side], [pair[side] for pair in self._pairs]
        summary = summarise(times_ms := np.array(self.times_ms(side)))
        return trial.model_copy(
            update={
                **summary,
                "cpus": sorted(self._contenders[side].load_spec.cpus),
                "warmup": self._schedule.warmup,
                "iterations": len(times_ms),
                "throughput_items_per_s": trial.items_per_iteration / (summary["p50_ms"] / 1000),
                "load_ms": statistics.median(sample.load_ms for sample in samples),
                "first_call_ms": statistics.median(sample.first_call_ms for sample in samples),
                "achieved_rate_per_s": None,
                "stages": None,
                "pipeline": trial.pipeline and trial.pipeline.model_copy(update={"decode": None}),
            }
        )

    def times_ms(self, side: str) -> list[float]:
        return [time_ms for pair in self._pairs for time_ms in pair[side].times_ms]

    def profile(self, side: str, limit_s: float) -> tuple[Profile | None, list[Notice]]:
        return profiling.profile(self._parent, self._contenders[side].load_spec, Level.DETAILED, limit_s)
