"""This machine as a target."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

from numpy.typing import NDArray

from app.host.processes import Parent
from app.measure.inputs import ModelInputs
from app.measure.locating.finding import Finding
from app.measure.locating.run import locate
from app.measure.profiling import run as profiling
from app.measure.profiling.load_spec import LoadSpec
from app.messages import JobContext, Outcome
from app.targets.local import latency
from app.targets.local.evaluator import LocalEvaluator
from app.targets.local.pair_runner import LocalPairRunner
from app.targets.protocol import Measurement, OnProgress
from benchd import CompareJob, LatencyJob, Level, Notice, Profile


class LocalTarget:
    can_reset_state = True

    def __init__(self, parent: Parent, context: JobContext) -> None:
        self._parent, self._context = parent, context
        self._deadline = time.monotonic() + context.job.timeout_s

    def measure(
        self, job: LatencyJob, model_inputs: ModelInputs, on_progress: OnProgress, limit_s: float | None
    ) -> Measurement[LoadSpec]:
        return latency.measure(self._parent, self._context, job, model_inputs, on_progress, limit_s)

    def profile(
        self, measured: Measurement[LoadSpec], level: Level, limit_s: float | None
    ) -> tuple[Profile | None, list[Notice]]:
        return profiling.profile(self._parent, measured.setup, level, limit_s)

    def pair_runner(self, job: CompareJob, trials: Mapping[str, Measurement[LoadSpec]]) -> LocalPairRunner:
        return LocalPairRunner(self._parent, self._context, job, trials)

    def evaluator(self, job: LatencyJob, model_inputs: ModelInputs, limit_s: float | None) -> LocalEvaluator:
        return LocalEvaluator(self._parent, self._context, job, model_inputs, limit_s)

    def locate(
        self,
        checked: LoadSpec,
        reference: LoadSpec,
        samples: Sequence[tuple[list[NDArray[Any]], list[NDArray[Any]]]],
        limit_s: float | None,
    ) -> Finding:
        # It takes at most half of the time that is left, so that the job can still end.
        spare_s = max(self._deadline - time.monotonic(), 0.02) / 2
        return locate(self._parent, checked, reference, samples, round(min(limit_s or spare_s, spare_s), 2))

    def workers(self) -> Parent:
        return self._parent

    def describe(self, outcome: Outcome) -> Outcome:
        return outcome
