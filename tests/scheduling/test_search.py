"""The search and the skipping of plans are there for speed, so they are held against the plain ways."""

import math
import random

import pytest

from app.models.dataflow import Dataflow, Operator
from app.scheduling.protocol import Request, Subgraph
from app.scheduling.routes import Routes
from app.scheduling.schedulers.latest_first import LatestFirstQueue
from app.scheduling.search import Search
from app.scheduling.traffic import FrameEntry, Frames
from benchd.scenario import Preparation, Scheduler
from tests.support.virtual import World, split

LACKS = [None, "a", "ag"]


def graph(draw):
    count = draw.randint(2, 6)
    operators = (
        Operator(at, draw.choice("cag"), (draw.randint(max(at - 2, 0), at),), (at + 1,))
        for at in range(count)
    )
    return Dataflow(tuple(operators), (0,), (count,))


def every_way(routes, done):
    if done == routes.end:
        yield ()
    for step in routes.moves.get(done, ()):
        yield from ((step, *rest) for rest in every_way(routes, done | step.units))


def transfer_us(source, destination, size):
    return 0 if source == destination else size + source


def finish_us(routes, request, steps, times_us, waits_us):
    now_us, done, worker = 0, request.done, request.last_worker
    for step in steps:
        now_us += transfer_us(worker, step.worker, routes.live_bytes[done]) if done else 0
        now_us = max(now_us, waits_us[step.worker]) + times_us[step.id]
        done, worker = done | step.units, step.worker
    return now_us


@pytest.mark.parametrize("kind", Preparation)
def test_a_plan_finishes_as_early_as_the_best_of_all_routes_from_every_stage(kind):
    draw = random.Random(0)
    for _ in range(40):
        parts = split(graph(draw), LACKS, kind)
        subgraphs = [Subgraph(at, 0, *placement) for at, placement in enumerate(parts.placements)]
        routes = Routes(parts, subgraphs, lambda done: done % 5, kind != Preparation.FALLBACK_PER_WORKER)
        times_us = [draw.randint(1, 12) for _ in subgraphs]
        search = Search(routes, times_us, transfer_us)
        stages = {
            (done | step.units, step.worker) for done, onward in routes.moves.items() for step in onward
        }
        for done, worker in [(0, -1), *sorted(each for each in stages if each[0] != routes.end)]:
            request = Request(0, 0, done=done, last_worker=worker)
            waits_us = [draw.choice([0, 0, 4, 15, math.inf]) for _ in LACKS]
            ends_us = {
                way: finish_us(routes, request, way, times_us, waits_us) for way in every_way(routes, done)
            }
            plan = search.plan(request, waits_us)
            assert plan.finish_us == ends_us[plan.steps] == min(ends_us.values())


@pytest.mark.parametrize(
    "scheduler", [Scheduler.HEFT, Scheduler.HEFT_RESERVED, Scheduler.SHORTEST_EXPECTED_LATENCY]
)
def test_skipping_the_plans_that_no_idle_worker_could_start_changes_no_decision(monkeypatch, scheduler):
    def order(seed):
        draw = random.Random(seed)
        flows, frame = [graph(draw) for _ in range(3)], {at: FrameEntry(at, 3) for at in range(3)}
        world = World(Frames([frame]), flows, [scheduler], LACKS, speeds=[1, 2, 4], transfer_us=20)
        return world.run(lambda: draw.uniform(0.7, 1.5)).order()

    skipping = list(map(order, range(15)))
    monkeypatch.setattr(LatestFirstQueue, "has_work_for", lambda self, idle: bool(idle and self._stages))
    assert list(map(order, range(15))) == skipping
