"""Runs a model on given inputs in a process of its own, for its outputs. Nothing is timed."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from app import runtimes
from app.errors import RunError
from app.host.cpus import confine
from app.host.messages import Returned
from app.host.processes import Parent, Worker
from app.measure import loading
from app.measure.inputs import ModelInputs
from app.measure.profiling.load_spec import LoadSpec
from app.messages import JobContext
from app.runtimes.protocol import Load, one_line
from benchd import LatencyJob

_PATIENCE_S, _PATIENCE = 5, 20
"""On made-up inputs a run may take 5 s, plus 20 times as long as the first run with its loading."""


class LocalEvaluator:
    def __init__(
        self,
        parent: Parent,
        context: JobContext,
        job: LatencyJob,
        model_inputs: ModelInputs,
        limit_s: float | None,
    ) -> None:
        self._parent, self._may_fall_back, self._limit_s = parent, job.xnnpack is None, limit_s
        self._resets_state = job.reset_state and bool(model_inputs.facts.state)
        request = replace(
            context.on(job.device, model_inputs.request()),
            threads=job.threads,
            default_delegate=job.xnnpack is not False,
        )
        runtime = runtimes.runtime_for(model_inputs.facts.format, job.runtime)
        self.setup = LoadSpec(runtime, request, [model_inputs], context.cpus)
        self._worker: Worker[list[NDArray[Any]]] | None = None
        self._patience_s: float | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._worker:
            self._worker.stop()
        self._worker = None

    def outputs(self, arrays: Sequence[NDArray[Any]], *, may_not_end: bool = False) -> list[NDArray[Any]]:
        limit_s = (self._patience_s if may_not_end else None) or self._limit_s
        if self._worker:
            self._worker.send(arrays)
            return self._worker.result(limit_s=limit_s)

        def attempt(request: Load) -> list[NDArray[Any]]:
            self.__exit__()
            self.setup = replace(self.setup, request=request)
            self._worker = Worker(
                self._parent, partial(_serve, spec=self.setup, resets_state=self._resets_state)
            )
            self._worker.stage = "running the model for its outputs"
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


def _serve(parent: Parent, spec: LoadSpec, resets_state: bool) -> list[NDArray[Any]]:
    confine(spec.cpus)
    arrays = parent.channel.receive()  # Before loading, which may fail or hang while the sender waits.
    session, model_inputs = runtimes.adapter(spec.runtime).load(spec.request), spec.input_sets[0]
    while True:
        try:
            if resets_state:
                session.reset_state()
            for at, values in enumerate(arrays):
                session.write(at, np.array(values, order="C"))
            with loading.running():
                session.invoke()
                outputs = [session.read(at) for at in range(len(model_inputs.signature.outputs))]
        except ValueError as error:
            raise RunError("invoke_failed", f"the runtime refuses a tensor: {one_line(error)}") from None
        parent.send(Returned(outputs))
        arrays = parent.channel.receive()
