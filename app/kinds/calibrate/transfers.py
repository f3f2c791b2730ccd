"""Times the transfer of a tensor from one worker's runtime to another's, as a scenario does it."""

import contextlib
import os
import statistics
import time
from dataclasses import replace
from functools import partial

import numpy as np

from app import runtimes
from app.errors import RunError
from app.host import shared_memory
from app.host.cpus import confine
from app.host.processes import Parent, Worker
from app.kinds.scenario.tensors import SharedTensors, TensorLocation
from app.models.tflite import grid
from app.runtimes.protocol import Load
from benchd import Runtime
from benchd.costs import CostMeasurement, backend_id

_BYTES = 2**10, 2**14, 2**17, 2**20, 2**22
_DTYPES = {False: "float32", True: "int8"}
_WARMUP, _RUNS = 3, 21


def _serve(parent: Parent, runtime: Runtime, request: Load, cpus: frozenset[int]) -> None:
    """Answers three messages: (dtype, size) loads a model, True copies a tensor out, and False copies it in."""
    confine(cpus)
    tensors = SharedTensors(parent.inherited[-1], max(_BYTES))
    while True:
        match parent.channel.receive():
            case (str(dtype), int(size_bytes)):
                model = grid.doubling(dtype, size_bytes // np.dtype(dtype).itemsize)
                try:
                    session = runtimes.adapter(runtime).load(replace(request, model=model))
                    shared = tensors.view(
                        0, TensorLocation(tuple(session.inputs()[0].shape), np.dtype(dtype), 0)
                    )
                    session.write(0, shared)
                    session.invoke()
                except (RunError, RuntimeError):
                    parent.send(False)
                else:
                    parent.send(True)
            case True:
                began_ns = time.monotonic_ns()
                session.read_into(0, shared)
                parent.send(began_ns)
            case False:
                session.write(0, shared)
                parent.send(time.monotonic_ns())


def _ask(worker: Worker[None], message: object) -> int:
    worker.send(message)
    return int(worker.receive())


def measure(
    parent: Parent, runtime: Runtime, source: Load, destination: Load, cpus: frozenset[int]
) -> list[CostMeasurement]:
    """`size` counts the tensor twice, as an input and an output."""
    with contextlib.ExitStack() as stack:
        stack.callback(os.close, memory := shared_memory.create(max(_BYTES)))
        giver, taker = (
            stack.enter_context(
                Worker(parent, partial(_serve, runtime=runtime, request=each, cpus=cpus), [memory])
            )
            for each in (source, destination)
        )
        giver.stage = taker.stage = "timing transfers"
        found = []
        for quant, dtype in _DTYPES.items():
            for size_bytes in _BYTES:
                if not all([_ask(each, (dtype, size_bytes)) for each in (giver, taker)]):  # noqa: C419 (both are told)
                    continue
                times_ns = [-_ask(giver, True) + _ask(taker, False) for _ in range(_WARMUP + _RUNS)]
                found.append(
                    CostMeasurement(
                        backend=backend_id(runtime, source.device, source.threads),
                        operation=backend_id(runtime, destination.device, destination.threads),
                        quant=quant,
                        size=2 * size_bytes,
                        time_us=max(round(statistics.median(times_ns[_WARMUP:]) / 1000), 1),
                    )
                )
        return found
