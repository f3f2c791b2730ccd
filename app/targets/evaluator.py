"""Runs a model on given inputs in a process of its own, for its outputs. Nothing is timed."""

import contextlib
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app import runtimes
from app.errors import RunError
from app.measure import loading
from app.measure.inputs import ModelInputs
from app.measure.profiling.load_spec import LoadSpec
from app.messages import JobContext
from app.runtimes.protocol import Load, Session, one_line
from benchd import LatencyJob

STAGE = "running the model for its outputs"
RunOn = Callable[[Sequence[NDArray[Any]], float | None], list[NDArray[Any]]]
"""Runs the model on these inputs, within a time limit. The first call loads it."""
StartModel = Callable[[LoadSpec, bool], contextlib.AbstractContextManager[RunOn]]
"""Starts a process for a model. It is told whether to clear the model's state before each run."""
_PATIENCE_S, _PATIENCE = 5, 20
"""On made-up inputs a run may take 5 s, plus 20 times as long as the first run with its loading."""


class ProcessEvaluator(contextlib.AbstractContextManager["ProcessEvaluator"]):
    """The model is loaded at its first run, and freed at the end of a `with`."""

    def __init__(
        self,
        start: StartModel,
        context: JobContext,
        job: LatencyJob,
        model_inputs: ModelInputs,
        limit_s: float | None,
    ) -> None:
        self._start, self._may_fall_back, self._limit_s = start, job.xnnpack is None, limit_s
        self._resets_state = job.reset_state and bool(model_inputs.facts.state)
        runtime = runtimes.runtime_for(model_inputs.facts.format, job.runtime)
        self.setup = LoadSpec(
            runtime, context.load_for(job, model_inputs.request()), [model_inputs], context.cpus
        )
        self._process = contextlib.ExitStack()
        self._run_on: RunOn | None = None
        self._patience_s: float | None = None

    def __exit__(self, *exception: object) -> None:
        self._process.close()
        self._run_on = None

    def outputs(self, arrays: Sequence[NDArray[Any]], *, may_not_end: bool = False) -> list[NDArray[Any]]:
        """Tensors are as the model stores them, and keep their shapes. `may_not_end` sets a short time limit."""
        if self._run_on:
            return self._run_on(arrays, (self._patience_s if may_not_end else None) or self._limit_s)

        def attempt(request: Load) -> list[NDArray[Any]]:
            self.__exit__()
            self.setup = replace(self.setup, request=request)
            self._run_on = self._process.enter_context(self._start(self.setup, self._resets_state))
            return self.outputs(arrays, may_not_end=may_not_end)

        began, model_inputs = time.monotonic(), self.setup.input_sets[0]
        pairs = enumerate(zip(model_inputs.signature.inputs, arrays, strict=True))
        shapes = {
            at: list(values.shape) for at, (tensor, values) in pairs if list(values.shape) != tensor.shape
        }
        request = replace(self.setup.request, shapes=shapes)
        outputs, _ = loading.with_fallback(model_inputs, request, attempt, allowed=self._may_fall_back)
        self._patience_s = self._patience_s or _PATIENCE_S + _PATIENCE * (time.monotonic() - began)
        return outputs


def outputs_of(session: Session, arrays: Sequence[NDArray[Any]], spec: LoadSpec) -> list[NDArray[Any]]:
    try:
        for at, values in enumerate(arrays):
            session.write(at, np.array(values, order="C"))
        with loading.running():
            session.invoke()
            return [session.read(at) for at in range(len(spec.input_sets[0].signature.outputs))]
    except ValueError as error:
        raise RunError("invoke_failed", f"the runtime refuses a tensor: {one_line(error)}") from None
