"""Runs a timed model a few more times on other fills, to see whether the fill decided its time.

The worker does this after it has sent its measurement, so a run that crashes or never ends costs no result.
"""

import contextlib
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.errors import RunError
from app.host import bounds
from app.host.messages import Returned
from app.host.processes import Parent, Worker
from app.measure.inputs import ModelInputs
from app.measure.timing import Extent, time_runs
from app.runtimes.protocol import Session
from app.wording import listing
from benchd import Device, Fill, LatencyJob, Notice
from benchd.catalog import TensorShape

_LEAST_RATIO, _LEAST_GAP_MS = 1.5, 0.01
_GLANCE = Extent(min_runs=1, max_runs=20, min_ns=1e6)
_LEAST_TURNS, _MOST_TURNS = 3, 7
_SPARE_MS, _SPARE_SHARE = 30, 0.04
"""Runs that are not essential are made only within this time, or this share of the timed runs."""
_PATIENCE_MS, _PATIENCE = 40, 3
"""A run on another fill is stopped after this time, or this many times its own."""
_SHARE_OF_TIMEOUT = 0.01


class Difference(NamedTuple):
    fill: Fill
    own_ms: float
    other_ms: float
    has_ended: bool = True


def _order(own_ms: float, other_ms: float) -> int:
    """1 if the other is clearly slower, -1 if it is clearly faster, and else 0."""
    low, high = sorted((own_ms, other_ms))
    return int(np.sign(other_ms - own_ms)) if high > max(low * _LEAST_RATIO, low + _LEAST_GAP_MS) else 0


@dataclass(frozen=True)
class OtherFills:
    """The worker calls `run`, and the runner calls `answer` and `warnings`."""

    job: LatencyJob
    model_inputs: ModelInputs
    times_ms: NDArray[np.float64]
    cpus: int

    @property
    def _is_affordable(self) -> bool:
        return bool(self.times_ms.min() / 1000 < self.job.timeout_s * _SHARE_OF_TIMEOUT)

    @property
    def _threads(self) -> int:
        """A device's driver may have threads of its own."""
        return min(self.job.threads, self.cpus) if self.job.device == Device.CPU else self.cpus

    def _clock(self) -> Callable[[], int]:
        """CPU time leaves out other processes, but it suits only one thread, and some kernels count it in ticks."""
        is_fine = len({time.thread_time_ns() for _ in range(3)}) == 3
        is_alone = self.job.device == Device.CPU and self._threads == 1
        return time.thread_time_ns if is_fine and is_alone else time.perf_counter_ns

    def run(self, parent: Parent, session: Session) -> Difference | None:
        """In a worker on this machine. Before each run that may never end, it sends what that would mean."""
        if parent.memory_limit_bytes:
            bounds.keep_well_below(parent.memory_limit_bytes)
        clock = self._clock()

        def time_within(extent: Extent, limit_ms: float) -> NDArray[np.float64]:
            with bounds.cpu_time(limit_ms * self._threads / 1000):
                return time_runs(session.invoke, extent, clock=clock)

        return self.search(session, time_within, lambda doubt: parent.send(Returned(doubt)))

    def search(
        self,
        session: Session,
        time_within: Callable[[Extent, float], NDArray[np.float64]],
        announce: Callable[[Difference], None],
    ) -> Difference | None:
        """The first fill whose time differs. `time_within` takes a limit in milliseconds, or 0 for none."""
        if not self._is_affordable:
            return None
        own = self.model_inputs
        deadline = time.perf_counter() + max(_SPARE_MS, _SPARE_SHARE * self.times_ms.sum()) / 1000

        def fastest_ms(inputs: ModelInputs, limit_ms: float = 0) -> float:
            for at in own.steering_inputs:
                session.write(at, inputs.values(at))
            return float(time_within(_GLANCE, limit_ms).min())

        def other_ms(fill: Fill, own_ms: float) -> float:
            limit_ms = max(_PATIENCE_MS, _PATIENCE * own_ms)
            announce(Difference(fill, own_ms, limit_ms, has_ended=False))
            return fastest_ms(own.refilled(fill, own.seed), limit_ms)

        def has_time(run_ms: float) -> bool:
            return bool(time.perf_counter() + run_ms / 1000 < deadline)

        def against(fill: Fill, own_ms: float) -> Difference | None:
            """The two take turns, and each turn must agree with the last, as the machine's speed can change."""
            order = _order(own_ms, theirs_ms := other_ms(fill, own_ms))
            for turn in range(1, _MOST_TURNS):
                if not order or (turn >= _LEAST_TURNS and not has_time(max(own_ms, theirs_ms))):
                    break
                if turn % 2:
                    own_ms = fastest_ms(own)
                else:
                    theirs_ms = other_ms(fill, own_ms)
                order = order if order == _order(own_ms, theirs_ms) else 0
            return Difference(fill, own_ms, theirs_ms) if order else None

        # A pipeline's times hold more than the model's call.
        own_ms = fastest_ms(own) if self.job.pipeline else float(self.times_ms.min())
        for fill in (each for each in (Fill.RANDOM, Fill.ZEROS, Fill.ONES) if each != own.fill):
            # A model may refuse made-up values.
            with contextlib.suppress(RuntimeError, ValueError, MemoryError):
                if found := against(fill, own_ms):
                    return found
                if not has_time(own_ms):
                    break
        return None

    def answer(self, worker: Worker[Difference | None]) -> Difference | None:
        found: Difference | None = None
        try:
            while True:
                found = worker.result(limit_s=1 + 3 * _PATIENCE * float(self.times_ms.min()) / 1000)
                if not found or found.has_ended:
                    return found
        except RunError:
            return found if bounds.ran_out_of_cpu_time(worker.stop()) else None

    def warnings(self, found: Difference | None, outputs: Sequence[TensorShape]) -> list[Notice]:
        model_inputs, verb = self.model_inputs, "decide"
        empty_outputs = [each.name for each in outputs if 0 in each.shape]
        if found:
            other = f"{found.other_ms:.3g} ms" if found.has_ended else f"over {found.other_ms:.3g} ms"
            own = f"{found.own_ms:.3g} ms with the fill {model_inputs.fill}"
            evidence = f"a run takes {own}, and {other} with {found.fill}"
        elif empty_outputs:
            evidence = f"the fill {model_inputs.fill} leaves {listing(list(map(repr, empty_outputs)))} empty"
        elif not self._is_affordable:
            verb, evidence = "may decide", "`timeout_s` leaves too little time to try other fills"
        else:
            return []
        tensors = [model_inputs.signature.inputs[at] for at in model_inputs.steering_inputs]
        names = [each.label for each in tensors]
        operators = list(dict.fromkeys(operator for each in tensors for operator in each.steers))
        message = (
            f"the values of {listing(list(map(repr, names)))} {verb} how much work is done, through"
            f" {listing(operators)}: {evidence}; give real values under `inputs`, as with --input {names[0]}=FILE"
        )
        return [Notice(code="input_dependent", message=message)]
