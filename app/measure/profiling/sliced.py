"""A TFLite model's operators, each cut out and timed alone, where no profiler can show them."""

from collections.abc import Mapping, Set
from dataclasses import replace

import numpy as np

from app.errors import RunError
from app.measure.profiling.load_spec import Breakdown, LoadSpec, runs_for
from app.measure.timing import Extent, time_runs
from app.models.dataflow import Frontier
from app.models.operators import OperatorFacts
from app.models.tflite.slicing import Slicer
from app.runtimes.protocol import Coverage, Session
from app.wording import counted
from benchd import Device

_MAX_RUNS = 30


class _Slices:
    """Runs parts of the model in order, each on the values that those before it made."""

    def __init__(self, load_spec: LoadSpec, slicer: Slicer, runs: int) -> None:
        self._load_spec, self._slicer, self._runs = load_spec, slicer, runs
        self._values = dict(zip(slicer.dataflow.inputs, load_spec.input_sets[0].arrays(), strict=True))

    def time_us(self, operators: Set[int], device: Device, default_delegate: bool) -> list[float] | None:
        """None if it cannot run alone."""
        inputs, outputs = self._slicer.dataflow.boundary(operators)
        if not self._values.keys() >= set(inputs):
            return None
        part = self._slicer.cut(
            operators, inputs, outputs, {tensor: self._values[tensor].shape for tensor in inputs}
        )
        request = replace(
            self._load_spec.request,
            model=part,
            subgraph=0,
            shapes={},
            device=device,
            default_delegate=default_delegate,
        )
        try:
            session = self._load_spec.adapter.load(request)
            for position, tensor in enumerate(inputs):
                session.write(position, self._values[tensor])
            times_ms = time_runs(session.invoke, Extent.exactly(2 + self._runs))[2:]
            self._values |= {tensor: session.read(position) for position, tensor in enumerate(outputs)}
        except (RunError, RuntimeError, ValueError):
            return None
        session.close()
        return list(1000 * times_ms)


def measure(
    load_spec: LoadSpec,
    plain: Session,
    coverage: Coverage,
    slicer: Slicer,
    facts: Mapping[int, OperatorFacts],
    reason: str,
) -> Breakdown:
    runs = min(runs_for(time_runs(plain.invoke, Extent.exactly(2))[1]), _MAX_RUNS)
    before_ms = time_runs(plain.invoke, Extent.exactly(runs))
    method = (
        f"each operator cut out and run alone, on the values of a real run, as {reason}; each then has the caches"
        " to itself, fuses with no other, and pays for a call"
    )
    breakdown = Breakdown(method, runs, 0, facts)
    slices, frontier = _Slices(load_spec, slicer, runs), Frontier(slicer.dataflow)
    device, default_delegate, untimed = load_spec.request.device, load_spec.request.default_delegate, 0
    while (first := frontier.first()) is not None:
        if first not in coverage.taken:
            operators, partition = frontier.take({first}), None
        elif samples := slices.time_us(
            set(operators := frontier.take(coverage.taken)), device, default_delegate
        ):
            if device != Device.CPU:
                breakdown.add_closed_partition(coverage.delegate, device, operators, samples)
                continue
            partition = breakdown.add_partition(coverage.delegate, device, operators, samples)
        else:
            untimed += len(operators)
            continue
        with_delegate = default_delegate and (partition is not None or device != Device.CPU)
        for index in operators:
            if samples := slices.time_us({index}, Device.CPU, with_delegate):
                breakdown.add_operator(index, samples, None, partition)
            else:
                untimed += 1
    after_ms = time_runs(plain.invoke, Extent.exactly(1 + runs))[1:]
    breakdown.inference_us = 1000 * float(np.mean([before_ms, after_ms]))
    if untimed:
        breakdown.method += f"; it leaves out {counted(untimed, 'operator')} that cannot run alone"
    return breakdown
