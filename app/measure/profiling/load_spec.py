"""How to load a model for profiling, and the operator times that a profiler collects."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from app.analysis.profiles import completed, spread
from app.measure import loading
from app.measure.inputs import ModelInputs
from app.measure.processes import ModelProcess, ThisProcess
from app.measure.timing import Extent, time_runs
from app.models.operators import OperatorFacts
from app.runtimes.protocol import UNTIMED, Adapter, Load, Phase, Session
from app.wording import counted
from benchd import Device
from benchd.profile import Level, OperatorTime, PartitionTime, PhaseTime, Profile

Trace = TypeVar("Trace")
_BUDGET_MS = 1000
_MIN_RUNS, _MAX_RUNS = 3, 200
_RUNS_A_TURN = 10


@dataclass(frozen=True)
class LoadSpec:
    """All that is needed to load and feed a model in the same way again."""

    runtime: str
    request: Load
    input_sets: Sequence[ModelInputs]
    """Sets of inputs of one shape, which take turns."""
    cpus: frozenset[int]
    process: ModelProcess = field(default_factory=ThisProcess)

    def within(self, process: ModelProcess) -> Self:
        return replace(self, process=process)

    @property
    def adapter(self) -> Adapter:
        return self.process.adapter(self.runtime)

    def load(self, phase: Phase = UNTIMED) -> Session:
        session = self.adapter.load(self.request, phase)
        loading.feed(session, self.input_sets[0])
        return session

    def alternate(
        self, plain: Session, traced: Session, trace: Callable[[int], list[Trace]], most: int = _MAX_RUNS
    ) -> tuple[list[Trace], NDArray[np.float64]]:
        """Returns the traces of profiled runs, and the microseconds of as many unprofiled runs.

        `trace` makes so many runs in a row. The two take short turns, so that a change in the machine's
        speed meets both. A turn begins with an untimed run, as the other has had the caches.
        """
        plain.invoke(), traced.invoke()
        runs = min(runs_for(time_runs(plain.invoke, Extent.exactly(1))[0]), most)
        turns = max(math.ceil(runs / _RUNS_A_TURN), len(self.input_sets), _MIN_RUNS)
        length, traces, plain_ms = math.ceil(runs / turns), [], []
        for model_inputs in itertools.islice(itertools.cycle(self.input_sets), turns):
            loading.feed(plain, model_inputs)
            plain_ms += time_runs(plain.invoke, Extent.exactly(1 + length))[1:].tolist()
            loading.feed(traced, model_inputs)
            traces += trace(1 + length)[1:]
        return traces, 1000 * np.array(plain_ms)


def runs_for(run_ms: float) -> int:
    return min(max(int(_BUDGET_MS / max(run_ms, 1e-3)), _MIN_RUNS), _MAX_RUNS)


@dataclass
class Breakdown:
    """Operators' samples in microseconds, one for each run, and the partitions that hold them."""

    method: str
    runs: int
    inference_us: float
    facts: Mapping[int, OperatorFacts]
    operators: list[OperatorTime] = field(default_factory=list)
    partitions: list[PartitionTime] = field(default_factory=list)

    def profile(self, level: Level, method: str, phases: list[PhaseTime]) -> Profile:
        fields = {name: getattr(self, name) for name in ("runs", "inference_us", "operators", "partitions")}
        return completed(Profile(level=level, method=method, phases=phases, **fields), self.facts)

    def add_operator(
        self, index: int, samples: Iterable[float], kernels: list[str] | None, partition: int | None = None
    ) -> None:
        facts = self.facts[index]
        self.operators.append(
            OperatorTime(
                **spread(samples),
                index=index,
                type=facts.type,
                name=facts.name,
                device=Device.CPU,
                partition=partition,
                kernels=kernels,
                inputs=facts.inputs,
                outputs=facts.outputs,
                macs=facts.macs,
                bytes=facts.size_bytes,
            )
        )

    def add_partition(
        self, delegate: str, device: str, operators: Sequence[int], samples: Sequence[float]
    ) -> int:
        self.partitions.append(
            PartitionTime(**spread(samples), delegate=delegate, device=device, operators=sorted(operators))
        )
        return len(self.partitions) - 1

    def add_closed_partition(
        self, delegate: str, device: str, operators: Sequence[int], samples: Sequence[float]
    ) -> None:
        """Adds a partition whose device does not show its operators' times."""
        at = self.add_partition(delegate, device, operators, samples)
        name = f"{counted(len(operators), 'operator')} on {delegate}"
        self.operators.append(
            OperatorTime(**spread(samples), type="DELEGATE", name=name, device=device, partition=at)
        )
