import itertools
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.models.dataflow import Dataflow, Operator
from app.scheduling.records import RequestOutcome
from app.scheduling.search import Search
from app.scheduling.state import Demand, EarlyEnd, Limits
from app.scheduling.traffic import FrameEntry, Frames, Periodic
from benchd.scenario import Preparation, Scheduler
from tests.support.virtual import World, chain

SMALL, LARGE = chain("c"), chain("cccc")
RR, HEFT, SLACK = Scheduler.ROUND_ROBIN, Scheduler.HEFT, Scheduler.LEAST_SLACK_TIME_FIRST


def frame(*sizes):
    return {model: FrameEntry(model, size) for model, size in enumerate(sizes)}


@st.composite
def graphs(draw):
    operators = [
        Operator(
            at,
            draw(st.sampled_from("cag")),
            tuple(draw(st.sets(st.integers(0, at), min_size=1, max_size=2))),
            (at + 1,),
        )
        for at in range(draw(st.integers(1, 8)))
    ]
    return Dataflow(tuple(operators), (0,), (len(operators),))


@st.composite
def workloads(draw, models):
    def step(key):
        after = draw(st.lists(st.integers(0, key - 1), max_size=2)) if key else []
        return FrameEntry(draw(st.integers(0, models - 1)), draw(st.integers(0 if key else 1, 3)), after)

    return [
        {key: step(key) for key in range(draw(st.integers(1, 5)))} for _ in range(draw(st.integers(1, 2)))
    ]


@pytest.mark.slow
@pytest.mark.parametrize("scheduler", Scheduler)
@settings(max_examples=60)
@given(data=st.data())
def test_no_request_is_lost_or_run_twice_and_every_dependency_is_kept(scheduler, data):
    draw = data.draw
    flows = draw(st.lists(graphs(), min_size=1, max_size=3))
    lacks = [None, *draw(st.lists(st.sampled_from([None, "a", "g", "ag"]), max_size=2))]
    workers, frames = st.integers(0, len(lacks) - 1), draw(workloads(len(flows)))
    periodic = draw(st.booleans())
    world = World(
        Periodic([300] * len(flows), [2] * len(flows), 1500, False) if periodic else Frames(frames),
        flows,
        [scheduler, draw(st.sampled_from(Scheduler))],
        lacks,
        demands=[
            Demand(draw(st.sampled_from([None, 700, 3000])), draw(workers), 6 if periodic else 99)
            for _ in flows
        ],
        queue_of=[0] + [draw(st.integers(0, 1)) for _ in flows[1:]],
        window=draw(st.sampled_from([None, 1, 3])),
        kind=draw(st.sampled_from(Preparation)),
        speeds=[draw(st.sampled_from([1, 3])) for _ in lacks],
        transfer_us=draw(st.sampled_from([0, 40])),
    )
    noise = random.Random(draw(st.integers(0, 9)))
    outages = [(worker, 250 + worker, 900) for worker in draw(st.sets(workers))]
    world.run(lambda: noise.uniform(0.5, 2), outages)

    released = 10 * len(flows) if periodic else sum(step.size for each in frames for step in each.values())
    assert world.requests["id"].tolist() == list(range(released))
    for request in world.requests:
        parts, done, free_at = world.partitions[request["model"]], 0, request["scheduled_us"]
        for step in world.steps[world.steps["request"] == request["id"]]:
            units = world.subgraphs[step["subgraph"]].units
            assert not units & done
            assert not parts.needed_by(units) & ~done
            assert step["began_us"] >= free_at
            done, free_at = done | (0 if step["failed"] else units), step["ended_us"]
        assert (request["fate"] == RequestOutcome.COMPLETED) == (done == parts.everything)
    assert not world.state.planner._reservations


@given(workloads(models=1))
def test_a_step_of_a_workload_starts_when_its_own_dependencies_end(frames):
    # One model for each step, so that a request shows which step it came from.
    frames = [{key: step._replace(model=key) for key, step in each.items()} for each in frames]
    requests = (
        World(Frames(frames), [chain("c" * (key + 1)) for key in range(5)], [RR], [None] * 2).run().requests
    )
    begins = 0
    for number, each in enumerate(frames):
        own, ends = requests[requests["frame"] == number], {}
        for key, step in each.items():
            due, rows = max([begins, *(ends[other] for other in step.after)]), own[own["model"] == key]
            assert rows["scheduled_us"].tolist() == [due] * step.size
            ends[key] = rows["ended_us"].max(initial=due)
        begins = max(ends.values())


def test_a_stream_repeats_its_frame_until_the_time_is_up():
    world = World(Frames([frame(2, 1)], repeat_for_us=1300), [SMALL, LARGE], [RR]).run()
    assert world.requests["scheduled_us"].tolist() == [0] * 3 + [600] * 3 + [1200] * 3
    assert (world.state.frames, world.requests["ended_us"].max()) == (3, 1800)


def test_an_open_loop_keeps_its_timetable_and_drops_what_overflows():
    world = World(Periodic([200], [1], 4000, False), [LARGE], [RR], demands=[Demand(max_backlog=3)]).run()
    requests = world.requests
    assert requests["scheduled_us"].tolist() == list(range(0, 4000, 200))
    assert (requests["fate"] == RequestOutcome.DROPPED_BACKLOG).sum() == 8
    assert (requests["ended_us"] - requests["scheduled_us"]).max() == 1200


@pytest.mark.parametrize(("period", "starts"), [(300, [0, 400, 800]), (500, [0, 500])])
def test_a_closed_loop_waits_for_its_batch_and_never_catches_up(period, starts):
    assert (
        World(Periodic([period], [1], 1000, True), [LARGE], [RR]).run().requests["scheduled_us"].tolist()
        == starts
    )


def test_a_late_release_still_counts_from_its_scheduled_time():
    world = World(Periodic([1000], [1], 2000, False), [SMALL], [RR])
    (first,) = world.state.advance(1300)
    assert (first.request.scheduled_us, first.request.released_us) == (0, 1300)


@pytest.mark.parametrize("scheduler", Scheduler)
def test_every_scheduler_drops_a_request_that_would_end_too_late(scheduler):
    world = World(Frames([frame(3)]), [LARGE], [scheduler], demands=[Demand(slo_us=900)]).run()
    assert world.requests["fate"].tolist() == [
        RequestOutcome.COMPLETED,
        RequestOutcome.COMPLETED,
        RequestOutcome.DROPPED_SLO,
    ]


@pytest.mark.parametrize("scheduler", Scheduler)
def test_one_stall_does_not_shut_a_model_out(scheduler):
    stretches = itertools.chain([1, 50], itertools.repeat(1))
    world = World(Periodic([30_000], [1], 300_000, False), [LARGE], [scheduler], demands=[Demand(slo_us=600)])
    assert (world.run(stretches.__next__).requests["fate"] != RequestOutcome.COMPLETED).sum() == 1


def test_the_window_limits_what_a_scheduler_sees():
    def first(window):
        return World(Frames([frame(2, 1)]), [SMALL, LARGE], [HEFT], window=window).run().order()[0][0]

    assert (first(None), first(3), first(2)) == (2, 2, 0)


@pytest.fixture
def searches(monkeypatch):
    """The requests for which a route is searched."""
    made, plan = [], Search.plan
    monkeypatch.setattr(
        Search, "plan", lambda self, request, waits: made.append(request) or plan(self, request, waits)
    )
    return made


def test_with_a_window_the_work_of_a_pass_does_not_grow_with_the_backlog(searches):
    def plans_made(backlog):
        searches.clear()
        World(Frames([frame(backlog)]), [chain("cac")], [HEFT], [None, "a"], window=4).state.advance(0)
        return len(searches)

    assert 0 < plans_made(10) == plans_made(1000)


@pytest.mark.parametrize("scheduler", [HEFT, Scheduler.SHORTEST_EXPECTED_LATENCY])
def test_no_plan_is_made_for_requests_that_no_idle_worker_could_start(searches, scheduler):
    world = World(Frames([frame(5)]), [chain("ac")], [scheduler], [None, "a"])
    assert len(world.state.advance(0)) == len(searches) == 1


def test_earlier_queues_are_served_first():
    world = World(Frames([frame(2, 2)]), [SMALL, SMALL], [RR, HEFT], queue_of=[1, 0]).run()
    assert [request for request, _ in world.order()] == [2, 3, 0, 1]


def test_a_failed_worker_loses_only_its_running_request_and_blocks_no_other():
    demands = [Demand(fixed_worker=0), Demand(fixed_worker=1)]
    schedulers = [Scheduler.FIXED_WORKER_GLOBAL_QUEUE]
    world = World(Frames([frame(3, 1)]), [LARGE, SMALL], schedulers, [None] * 2, demands=demands, window=1)
    requests = world.run(outages=[(0, 100, 5000)]).requests
    assert requests["fate"].tolist() == [RequestOutcome.FAILED_WORKER] + [RequestOutcome.COMPLETED] * 3
    assert requests["ended_us"].tolist() == [100, 5400, 5800, 200]


@pytest.mark.parametrize("scheduler", [RR, HEFT, Scheduler.HEFT_RESERVED])
@pytest.mark.parametrize("speeds", [(1, 1.003), (1, 3.3), (1, 1.7, 2.9)])
def test_planning_ahead_places_requests_as_planning_at_each_step_does(scheduler, speeds):
    def timeline(ahead):
        world = World(Frames([frame(17)]), [LARGE], [scheduler], [None] * len(speeds), speeds=speeds).run(
            ahead=ahead
        )
        return sorted(
            zip(world.steps["subgraph"].tolist(), np.round(world.steps["began_us"], 6), strict=True)
        )

    assert timeline(ahead=True) == timeline(ahead=False)


def test_only_requests_without_an_slo_are_predetermined_and_under_heft_only_those_of_one_model():
    def predetermined(scheduler, sizes, slo_us=None):
        world = World(
            Frames([frame(*sizes)]), [SMALL] * 2, [scheduler], [None] * 2, demands=[Demand(slo_us)] * 2
        )
        world.state.advance(0)
        return [request.id for request in world.state.planner.predetermined(256)]

    assert predetermined(RR, (3, 2)) == predetermined(HEFT, (5, 0)) == [2, 3, 4]
    assert (
        predetermined(HEFT, (3, 2))
        == predetermined(RR, (5, 0), slo_us=1e6)
        == predetermined(SLACK, (5, 0))
        == []
    )


def test_a_run_ends_early_at_its_limits():
    full = World(Frames([frame(4)], 1e9), [SMALL], [RR], limits=Limits(10)).run()
    assert (full.state.early_end, len(full.requests), full.state.frames) == (
        EarlyEnd.TOO_MANY_RECORDS,
        8,
        2,
    )
    hopeless = World(
        Frames([frame(1)], 1e9), [LARGE], [RR], demands=[Demand(50)], limits=Limits(10**6, 5)
    ).run()
    assert (hopeless.state.early_end, len(hopeless.steps)) == (EarlyEnd.NOTHING_RUNS, 0)


def test_a_stream_waits_out_a_frame_in_which_nothing_ran():
    stream = Frames([{0: FrameEntry(0, 1)}], repeat_for_us=500)
    world = World(
        stream, [chain("A")], ["round_robin"], demands=[Demand(slo_us=99)], limits=Limits(1000, 100)
    )
    assert world.run().requests["scheduled_us"].tolist() == [0, 99, 198, 297, 396, 495]
