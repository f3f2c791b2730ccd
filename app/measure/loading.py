"""Brings a model onto a device, for every kind of job."""

import contextlib
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import PurePath
from typing import Self, TypeVar

from app import runtimes
from app.errors import RunError
from app.host.machine import queued_ns
from app.measure.inputs import ModelInputs
from app.measure.refusals import explained
from app.runtimes.protocol import Coverage, Load, Session, one_line
from app.wording import counted
from benchd import Device, Notice

Value = TypeVar("Value")


class Phases:
    """Adds up the time of each phase that an adapter marks."""

    def __init__(self, *, reads_queue: bool = False, clock: Callable[[], int] = time.perf_counter_ns) -> None:
        """`reads_queue` costs system calls around each phase, so a loop of short phases must not set it."""
        self._reads_queue, self._clock = reads_queue, clock
        self.times_ms: dict[str, float] = defaultdict(float)
        self.queued_ms = 0.0
        """The part of those times in which other processes had the CPU. 0 without `reads_queue`."""

    def __call__(self, name: str) -> Self:
        self._name = name
        return self

    def __enter__(self) -> None:
        if self._reads_queue:
            self._queued_ns, self._cpu_ns = queued_ns(), time.thread_time_ns()
        self._start = self._clock()

    def __exit__(self, *exception: object) -> None:
        elapsed_ns = self._clock() - self._start
        self.times_ms[self._name] += elapsed_ns / 1e6
        if self._reads_queue:
            idle_ns = max(elapsed_ns - (time.thread_time_ns() - self._cpu_ns), 0)
            self.queued_ms += min(queued_ns() - self._queued_ns, idle_ns) / 1e6


def feed(session: Session, model_inputs: ModelInputs) -> None:
    for position, tensor in enumerate(model_inputs.signature.inputs):
        try:
            session.write(position, model_inputs.values(position))
        except ValueError as error:
            raise RunError(
                "load_failed", f"the runtime refuses the input {tensor.name!r}: {one_line(error)}"
            ) from None


@contextlib.contextmanager
def running() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise RunError("invoke_failed", f"the model failed to run: {one_line(error)}") from None


def outgrows(plain: Session, compiled: Session) -> bool:
    """Runs `plain`, and tells whether an output is larger than its buffer in LiteRT's compiled model.

    Such a compiled model must not run: XNNPACK writes past the buffer's end before LiteRT sees the new size.
    """
    plain.invoke()
    pairs = zip(plain.outputs(), compiled.outputs(), strict=True)
    return any(math.prod(made.shape) > math.prod(room.shape) for made, room in pairs)


def used(session: Session, device: Device) -> Coverage | None:
    """What the device runs of the model. Fails if that is nothing, since the times would be the CPU's."""
    with running():
        coverage = session.coverage()
    if coverage and device != Device.CPU and not coverage.taken:
        raise RunError(
            "device_unused",
            f"the {device} ({session.hardware.name}) takes none of the model's"
            f" {counted(coverage.operators, 'operator')};"
            " convert or compile the model for it, with fixed shapes, or use the device CPU",
        )
    return coverage


def with_fallback(
    model_inputs: ModelInputs,
    request: Load,
    attempt: Callable[[Load], Value],
    *,
    allowed: bool = True,
    has_other_runtimes: bool = True,
) -> tuple[Value, list[Notice]]:
    """Tries again without the default delegate if the runtime refuses the model. Each attempt needs a fresh process."""
    try:
        return attempt(request), []
    except RunError as error:
        refusal = error
    if refusal.code == "worker_crashed" and request.device != Device.CPU:
        other = "another `runtime`, or " if has_other_runtimes else ""
        fix = f"read the job's log, and try {other}the device CPU"
        if "edgetpu" in PurePath(request.setup.delegate or "").name:
            fix = "Google's packaged libedgetpu is built for TFLite 2.5, so rebuild it for this runtime's version"
        raise RunError(
            refusal.code,
            f"{refusal}; the {request.device}'s delegate or driver may not fit this runtime or model: {fix}",
        )
    refused = refusal.code in ("load_failed", "invoke_failed")
    delegate = runtimes.named(runtimes.runtime_for(model_inputs.facts.format)).default_delegate
    if not (refused and allowed and delegate and request.default_delegate):
        raise explained(model_inputs, refusal, request)
    try:
        value = attempt(replace(request, default_delegate=False))
    except RunError as error:
        raise explained(model_inputs, error, request) from None
    message = (
        f"with {delegate} {refusal}. So it ran on the plain kernels, which are often slower, as an application"
        " must too; try other inputs, or export the model with fixed shapes throughout"
    )
    return value, [Notice(code=f"without_{delegate.lower()}", message=message)]
