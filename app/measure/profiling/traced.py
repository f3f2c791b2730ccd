"""A TFLite model's operators, timed by LiteRT's profiler."""

from collections import defaultdict
from collections.abc import Mapping, Sequence, Set

import numpy as np
from numpy.typing import NDArray

from app.analysis.attribution import attribute
from app.analysis.profiles import spread
from app.measure import loading
from app.measure.profiling.load_spec import Breakdown, LoadSpec
from app.models.dataflow import Dataflow, Frontier
from app.models.operators import OperatorFacts
from app.runtimes.litert.events import CAPACITY, KERNEL_EVENT, OPERATOR_EVENT, Event, Tracer
from app.runtimes.protocol import Coverage, Session
from benchd import Device
from benchd.profile import OperatorTime

_METHOD = "LiteRT's profiler, on a second copy of the model, in turns with unprofiled runs"
_FAR_OFF = 1.5


class UntraceableError(Exception):
    """The profiler cannot show this model as it was measured. The message says why."""


def measure(
    load_spec: LoadSpec,
    plain: Session,
    coverage: Coverage,
    flow: Dataflow,
    facts: Mapping[int, OperatorFacts],
) -> Breakdown:
    request, adapter = load_spec.request, load_spec.adapter
    assert isinstance(adapter, Tracer)
    try:
        twin, trace_runs = adapter.load_traced(request)
        for model_inputs in reversed(load_spec.input_sets):  # So that `plain` ends with the first.
            loading.feed(plain, model_inputs)
            if loading.outgrows(plain, twin):
                raise UntraceableError("LiteRT's profiler takes no output that grows while the model runs")
        loading.feed(twin, load_spec.input_sets[0])
        twin.invoke()
    except (RuntimeError, ValueError, OSError):
        raise UntraceableError("LiteRT's profiler cannot load or run this model") from None

    def own(events: list[Event]) -> list[Event]:
        if len(events) >= CAPACITY:
            raise UntraceableError("one run has more events than LiteRT's profiler holds")
        # Those of other graphs lie within the time of the operator that calls them.
        return [
            each
            for each in events
            if each.type in (OPERATOR_EVENT, KERNEL_EVENT) and each.subgraph == request.subgraph
        ]

    traces, plain_us = load_spec.alternate(plain, twin, lambda runs: list(map(own, trace_runs(runs))))
    if len({tuple((each.tag, each.node) for each in events) for events in traces}) > 1:
        raise UntraceableError("its runs differ in the kernels that they use")
    everything = {op.index for op in flow.operators}
    alone = {each.node for each in traces[0] if each.type == OPERATOR_EVENT} & everything
    if alone != everything - coverage.taken:
        raise UntraceableError("under LiteRT's profiler XNNPACK takes other operators")
    breakdown = Breakdown(_METHOD, len(traces), float(plain_us.mean()), facts)
    times = np.array([[each.elapsed_us for each in events] for events in traces], float).T
    # It adds tens of microseconds to each turn of a loop, and drops what is left of each microsecond.
    if not 1 / _FAR_OFF < np.median(times.sum(axis=0)) / np.median(plain_us) < _FAR_OFF:
        raise UntraceableError("the steps of this model are too short for LiteRT's profiler")
    _Reader(breakdown, flow, everything - alone).read(traces[0], times)
    return breakdown


class _Reader:
    """Follows TFLite's plan of a run: each partition holds all the delegated operators that are ready."""

    def __init__(self, breakdown: Breakdown, flow: Dataflow, on_xnnpack: Set[int]) -> None:
        self._breakdown, self._frontier, self._on_xnnpack = breakdown, Frontier(flow), on_xnnpack

    def read(self, events: Sequence[Event], times: NDArray[np.float64]) -> None:
        """`times` has a row for each event, and a column for each run."""
        start = 0
        while start < len(events):
            event, stop = events[start], start + 1
            if event.type == KERNEL_EVENT:  # XNNPACK counts anew in each partition.
                while (
                    stop < len(events)
                    and events[stop].type == KERNEL_EVENT
                    and events[stop].node > events[stop - 1].node
                ):
                    stop += 1
                self._partition([each.tag for each in events[start:stop]], times[start:stop])
            elif event.node in self._breakdown.facts:
                if not self._frontier.is_ready(event.node):
                    self._partition([], times[:0])
                self._frontier.take({event.node})
                self._breakdown.add_operator(event.node, times[start], [event.tag])
            start = stop
        self._partition([], times[:0])

    def _partition(self, kernels: list[str], times: NDArray[np.float64]) -> None:
        breakdown, operators = self._breakdown, self._frontier.take(self._on_xnnpack)
        if not (operators or kernels):
            return
        at = breakdown.add_partition("XNNPACK", Device.CPU, operators, times.sum(axis=0).tolist())
        types = [breakdown.facts[index].type for index in operators]
        owned = defaultdict(list)
        for kernel, owner in enumerate(attribute(types, kernels)):
            owned[owner].append(kernel)
        for position, index in enumerate(operators):
            own = owned[position]
            breakdown.add_operator(index, times[own].sum(axis=0), [kernels[each] for each in own], at)
        breakdown.operators += [
            OperatorTime(
                **spread(times[each]),
                type=kernels[each],
                device=Device.CPU,
                partition=at,
                kernels=[kernels[each]],
            )
            for each in owned[None]
        ]
