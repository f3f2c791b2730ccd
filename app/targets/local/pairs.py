"""One pair of fresh processes, a baseline and a candidate, which take short turns on the same CPUs."""

import contextlib
import math
import random
import statistics
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from app.host.cpus import confine
from app.host.machine import forget_peak_rss, peak_rss_bytes
from app.host.processes import Parent, Worker
from app.measure import loading
from app.measure.cold import ColdPhases
from app.measure.pacing import Pacer
from app.measure.pipeline.planning import planned
from app.measure.profiling.load_spec import LoadSpec
from app.measure.timing import Extent, time_runs
from app.targets.local.loaded_model import load_model
from app.targets.protocol import blaming
from app.targets.schedule import Schedule
from benchd import Device, LatencyJob
from benchd.pipeline import Tip

_AGREEMENT = 0.004


@dataclass(frozen=True)
class PairSide:
    job: LatencyJob
    load_spec: LoadSpec
    tips: frozenset[Tip] = frozenset()
    """The tips that tuning chose for its pipeline."""

    @property
    def needs_device_alone(self) -> bool:
        """Some devices, such as an Edge TPU, serve only one process at a time."""
        return self.job.device != Device.CPU and bool(self.load_spec.request.setup.delegate)


@dataclass
class SideTimes:
    """What one process of a pair measured."""

    load_ms: float
    first_call_ms: float
    peak_rss_bytes: int
    own_load_ms: float
    """The quickest of its loads, without the time in which other processes had the CPU."""
    times_ms: list[float] = field(default_factory=list)
    cpu_s: float = 0


def run_pair(
    parent: Parent, sides: Mapping[str, PairSide], schedule: Schedule, chance: random.Random
) -> dict[str, SideTimes]:
    cold = [side for side in sides if sides[side].job.cold]
    starts = {side: _start_alone(parent, side, sides[side]) for side in chance.sample(cold, len(cold))}
    times = _run_warm(parent, sides, schedule, chance)
    for side, start in starts.items():
        times[side] = replace(start, times_ms=times[side].times_ms, cpu_s=times[side].cpu_s + start.cpu_s)
    for _ in range(schedule.extra_loads):
        for side in chance.sample(list(sides), len(sides)):
            start = _start_alone(parent, side, sides[side])
            times[side].own_load_ms = min(times[side].own_load_ms, start.own_load_ms)
            times[side].cpu_s += start.cpu_s
    return times


def _start_alone(parent: Parent, name: str, side: PairSide) -> SideTimes:
    """The sides may share a file, which cannot be dropped for a cold load while one of them has it mapped."""
    call = partial(_serve, side=side, warmup=1, padding=0, cold=bool(side.job.cold))
    with blaming(name), Worker(parent, call) as worker:
        worker.stage = "loading or running the model"
        start: SideTimes = worker.receive()
        return start


def _run_warm(
    parent: Parent, sides: Mapping[str, PairSide], schedule: Schedule, chance: random.Random
) -> dict[str, SideTimes]:
    if not all(each.needs_device_alone for each in sides.values()):
        return _take_turns(parent, sides, schedule, chance)
    times: dict[str, SideTimes] = {}
    for side in chance.sample(list(sides), len(sides)):
        times |= _take_turns(parent, {side: sides[side]}, schedule, chance)
    return times


def is_settled(one_ms: Sequence[float], other_ms: Sequence[float]) -> bool:
    """Whether the ratio of the medians agrees with the median of the ratios, run by run.

    When the machine's speed changes, the two medians can come from different speeds. The run-by-run ratios do not
    have this problem. The rule ignores which side is which and how far apart they are, so it favours no verdict.
    """
    by_run = statistics.median(math.log(one / other) for one, other in zip(one_ms, other_ms, strict=True))
    return abs(math.log(statistics.median(one_ms) / statistics.median(other_ms)) - by_run) <= _AGREEMENT


def _take_turns(
    parent: Parent, sides: Mapping[str, PairSide], schedule: Schedule, chance: random.Random
) -> dict[str, SideTimes]:
    """A side is suspended between its turns. Otherwise its idle threads would spin during the other side's turn."""
    order, workers, times = chance.sample(list(sides), len(sides)), {}, dict[str, SideTimes]()
    with contextlib.ExitStack() as stack:
        for side in order:
            with blaming(side):
                padding = chance.randrange(2**16)
                call = partial(_serve, side=sides[side], warmup=schedule.warmup, padding=padding)
                workers[side] = stack.enter_context(Worker(parent, call))
                workers[side].stage = "loading or running the model"
                with workers[side].resumed():
                    times[side] = workers[side].receive()
        for turn in range(1, schedule.max_turns + 1):
            chance.shuffle(order)
            for side in order:
                with blaming(side), workers[side].resumed():
                    workers[side].send(schedule.runs_a_turn)
                    times_ms, times[side].cpu_s = workers[side].receive()
                times[side].times_ms += times_ms
            if turn >= schedule.min_turns and is_settled(times[order[0]].times_ms, times[order[-1]].times_ms):
                break
    return times


def _serve(parent: Parent, side: PairSide, warmup: int, padding: int, cold: bool = False) -> None:
    job, phases = (
        side.job,
        ColdPhases(side.load_spec.input_sets[0]) if cold else loading.Phases(reads_queue=True),
    )
    confine(side.load_spec.cpus)
    # All workers start with the same heap. Without this, a side's tensors would have the same addresses in each pair.
    _shift = bytearray(padding)
    plan = planned(job.pipeline, side.load_spec.input_sets[0]) if job.pipeline else None
    model = load_model(side.load_spec, plan, side.tips, phases)
    session, step = model.session, model.step
    resets = [model.loop.between_steps] if model.loop else []
    resets += [session.reset_state] if job.reset_state else []
    forget_peak_rss()  # Making the inputs is benchd's cost, not the model's.
    with loading.running():
        first_ms = time_runs(step, Extent.exactly(warmup), before_each=resets)[0]
        peak = max(model.peak_rss_bytes, peak_rss_bytes())
        load_ms = sum(phases.times_ms.values())
        own_load_ms = load_ms - phases.queued_ms
        parent.send(SideTimes(load_ms, float(first_ms), peak, own_load_ms, cpu_s=time.process_time()))
        while True:
            runs = parent.channel.receive()
            time_runs(
                step, Extent.exactly(1), before_each=resets
            )  # Warms the caches after the other side's turn.
            pace = [Pacer(job.delay_ms, job.rate_per_s).wait] if job.delay_ms or job.rate_per_s else []
            times_ms = time_runs(step, Extent.exactly(runs), before_each=resets + pace)
            parent.send((times_ms.tolist(), time.process_time()))
