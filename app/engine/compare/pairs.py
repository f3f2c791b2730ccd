"""One pair of fresh processes, a baseline and a candidate, which take short turns on the same CPUs."""

import contextlib
import os
import random
import signal
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial

from app.engine import loading
from app.engine.cpus import confine
from app.engine.pacing import Pacer
from app.engine.processes import Parent, Worker
from app.engine.profiling.bench import Bench
from app.engine.timing import Extent, time_runs
from app.errors import RunError, ServiceError
from benchd import Device, LatencyJob

_TURNS, _TURN_MS, _MOST_IN_A_TURN = 12, 2, 25
"""Many short turns: a pair's two medians then meet the same changes in the machine's speed."""
_SLOW_MS = 200


@dataclass(frozen=True)
class Contender:
    job: LatencyJob
    bench: Bench
    run_ms: float
    """About how long a run takes."""

    @property
    def runs_a_turn(self) -> int:
        return min(max(round(_TURN_MS / self.run_ms), 1), _MOST_IN_A_TURN)

    @property
    def warmup(self) -> int:
        """A slow model is warm after one run, and more would cost pairs."""
        return max(1, min(self.job.warmup, int(_SLOW_MS / self.run_ms)))

    @property
    def holds_its_device(self) -> bool:
        """An Edge TPU, for one, serves a single process."""
        return self.job.device != Device.CPU and bool(self.bench.request.setup.delegate)


@dataclass
class Sample:
    """One process's part."""

    load_ms: float
    first_call_ms: float
    times_ms: list[float] = field(default_factory=list)
    cpu_s: float = 0


@contextlib.contextmanager
def blaming(side: str) -> Iterator[None]:
    try:
        yield
    except ServiceError as error:
        raise RunError(error.code, f"the {side}: {error}") from None


def run_pair(parent: Parent, contenders: Mapping[str, Contender], chance: random.Random) -> dict[str, Sample]:
    slowest_ms = max(each.run_ms for each in contenders.values())
    turns = min(max(round(_SLOW_MS / slowest_ms), 1), _TURNS)  # A slow model needs the time for more pairs.
    if not all(each.holds_its_device for each in contenders.values()):
        return _take_turns(parent, contenders, turns, chance)
    samples: dict[str, Sample] = {}
    for side in chance.sample(list(contenders), len(contenders)):
        samples |= _take_turns(parent, {side: contenders[side]}, turns, chance)
    return samples


def _take_turns(
    parent: Parent, contenders: Mapping[str, Contender], turns: int, chance: random.Random
) -> dict[str, Sample]:
    order, workers, samples = chance.sample(list(contenders), len(contenders)), {}, dict[str, Sample]()
    with contextlib.ExitStack() as stack:
        for side in order:
            with blaming(side):
                call = partial(_serve, contender=contenders[side], padding=chance.randrange(2**16))
                workers[side] = stack.enter_context(Worker(parent, call))
                workers[side].stage = "loading or running the model"
                with _awake(workers[side]):
                    samples[side] = workers[side].receive()
        for _ in range(turns):
            chance.shuffle(order)
            for side in order:
                with blaming(side), _awake(workers[side]):
                    workers[side].send(contenders[side].runs_a_turn)
                    times_ms, samples[side].cpu_s = workers[side].receive()
                samples[side].times_ms += times_ms
    return samples


@contextlib.contextmanager
def _awake(worker: Worker[None]) -> Iterator[None]:
    """Between its turns a side is stopped, or its threads would spin through the other's."""
    with contextlib.suppress(ProcessLookupError):
        os.kill(worker.pid, signal.SIGCONT)
    yield
    with contextlib.suppress(ProcessLookupError):
        os.kill(worker.pid, signal.SIGSTOP)


def _serve(parent: Parent, contender: Contender, padding: int) -> None:
    job, phases = contender.job, loading.Phases()
    confine(contender.bench.cpus)
    # Every worker is forked with one heap, so without this a side's tensors would lie alike in each pair.
    _shift = bytearray(padding)
    session = contender.bench.load(phases)
    resets = [session.reset_state] if job.reset_state else []
    with loading.running():
        first_ms = time_runs(session.invoke, Extent.exactly(contender.warmup), before_each=resets)[0]
        parent.send(Sample(sum(phases.times_ms.values()), float(first_ms)))
        while True:
            runs = parent.channel.receive()
            time_runs(
                session.invoke, Extent.exactly(1), before_each=resets
            )  # The other side has had the caches.
            pace = [Pacer(job.delay_ms, job.rate_per_s).wait] if job.delay_ms or job.rate_per_s else []
            times_ms = time_runs(session.invoke, Extent.exactly(runs), before_each=resets + pace)
            parent.send((times_ms.tolist(), time.process_time()))
