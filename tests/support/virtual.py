"""Drives the scheduling layer on a virtual clock, with workers that only pass time."""

import itertools
import math

from app.models.dataflow import Dataflow, Operator
from app.scheduling.estimator import Estimator
from app.scheduling.partition import partition
from app.scheduling.planner import PlannerConfig
from app.scheduling.protocol import Subgraph
from app.scheduling.records import Timing
from app.scheduling.routes import Routes
from app.scheduling.schedulers import POLICIES
from app.scheduling.state import Demand, Limits, ScenarioState
from benchd.scenario import Preparation, Scheduler


def chain(types):
    """A letter for each operator."""
    operators = (Operator(index, kind, (index,), (index + 1,)) for index, kind in enumerate(types))
    return Dataflow(tuple(operators), (0,), (len(types),))


def split(flow, lacks, kind=Preparation.MERGE_UNIT_SUBGRAPH, minimum=1):
    """`lacks` has the letters that each worker lacks, or None for a CPU."""
    cpus = [worker for worker, lacking in enumerate(lacks) if lacking is None]
    others = {
        worker: {op.index for op in flow.operators if op.type not in lacking}
        for worker, lacking in enumerate(lacks)
        if lacking is not None
    }
    return partition(flow, cpus, others, kind, minimum)


class World:
    def __init__(
        self, traffic, flows, schedulers, lacks=(None,), *, demands=None, queue_of=None, window=None, smoothing=0.1,
        kind=Preparation.MERGE_UNIT_SUBGRAPH, speeds=None, limits=Limits(10**6), transfer_us=0,  # noqa: B008
        estimator=Estimator, on_end=lambda request, outcome: None,
    ):  # fmt: skip
        """An operator takes 100 µs divided by its worker's speed."""
        policies = [POLICIES[Scheduler(name)] for name in schedulers]
        queue_of, ids = queue_of or [0] * len(flows), itertools.count()
        self.partitions, self.routes, self.subgraphs, self.true_us = [], [], [], []
        for model, flow in enumerate(flows):
            own = kind if policies[queue_of[model]].splits else Preparation.NO_FALLBACK_SUBGRAPH
            self.partitions.append(parts := split(flow, lacks, own))
            subgraphs = [Subgraph(next(ids), model, *placement) for placement in parts.placements]
            self.routes.append(
                Routes(parts, subgraphs, lambda done: 0, own != Preparation.FALLBACK_PER_WORKER)
            )
            self.subgraphs += subgraphs
            self.true_us += [
                100 * len(parts.operators(s.units)) / (speeds[s.worker] if speeds else 1) for s in subgraphs
            ]
        self.estimator = estimator(list(self.true_us), smoothing)
        config = PlannerConfig(
            range(len(lacks)), self.routes, queue_of, policies, window, lambda *_: transfer_us
        )
        self.state = ScenarioState(
            traffic, demands or [Demand()] * len(flows), config, self.estimator, limits, on_end=on_end
        )

    def run(self, stretch=lambda: 1, outages=(), ahead=False, slowdown=lambda subgraph, now: 1):
        """Each outage is (worker, from, until). With `ahead`, workers prefetch each predetermined request.

        `slowdown` gives the factor for a subgraph that starts at that time.
        """
        state, now, running = self.state, 0, {}

        def span(subgraph):
            return now, now + self.true_us[subgraph.id] * stretch() * slowdown(subgraph, now)

        changes = sorted(
            change for worker, down, up in outages for change in ((down, worker, False), (up, worker, True))
        )
        while True:
            for task in state.advance(now):
                assert task.subgraph.worker not in running, "a worker runs one subgraph at a time"
                running[task.subgraph.worker] = span(task.subgraph)
            if state.over:
                self.requests, self.steps = state.records.requests(), state.records.steps()
                return self
            offered = state.planner.predetermined(256) if ahead else []
            while True:
                ends = [(end, worker) for worker, (_, end) in running.items()]
                soonest = min([state.next_release_us, *(time for time, *_ in ends + changes[:1])])
                assert soonest < math.inf, "requests wait, but nothing will ever happen"
                now = max(now, soonest)
                if changes and changes[0][0] <= now:
                    _, worker, is_up = changes.pop(0)
                    state.planner.restore(worker) if is_up else state.failed(
                        worker, running.pop(worker, [now])[0], now
                    )
                elif ends and min(ends)[0] <= now:
                    began, _ = running.pop(worker := min(ends)[1])
                    state.finished(worker, Timing(began, now, now - began), now)
                    if offered:
                        state.prefetched(worker, request := offered.pop(0), now)
                        (whole,) = (s for s in self.routes[request.model].subgraphs if s.worker == worker)
                        running[worker] = span(whole)
                        continue
                break

    def order(self):
        """(request, worker) for each subgraph, by its start."""
        steps = sorted(self.steps.tolist(), key=lambda step: (step[3], self.subgraphs[step[1]].worker))
        return [(step[0], self.subgraphs[step[1]].worker) for step in steps]
