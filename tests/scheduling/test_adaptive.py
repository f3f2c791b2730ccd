import random

import numpy as np
import pytest

from app.scheduling.records import RequestOutcome
from app.scheduling.state import Demand
from app.scheduling.traffic import Periodic
from benchd.scenario import BANDS_SCHEDULERS, Scheduler
from tests.support.virtual import World, chain

BANDS = list(Scheduler)[:BANDS_SCHEDULERS]


def run(scheduler, models, workers=2, noise=0.0, **options):
    """A model is (time, period, SLO) in µs. Returns the world, and whether each request was in time."""
    times_us, periods_us, slos_us = zip(*models, strict=True)
    draw = random.Random(0).lognormvariate
    world = World(
        Periodic(periods_us, [1] * len(models), 300_000, closed_loop=False),
        [chain("A" * (time_us // 100)) for time_us in times_us],
        [scheduler],
        [None] * workers,
        demands=[Demand(slo, at % workers, 128, 1 / periods_us[at]) for at, slo in enumerate(slos_us)],
        **options,
    ).run(lambda: draw(0, noise))
    rows = world.requests
    limits_us = np.array([slo or np.inf for slo in slos_us])[rows["model"]]
    return world, (rows["fate"] == RequestOutcome.COMPLETED) & (
        rows["ended_us"] - rows["scheduled_us"] <= limits_us
    )


def test_under_overload_it_meets_more_slos_than_any_other():
    models = [(300, 270, 1500), (1200, 1100, 4000), (4000, 4100, 12_000)]
    best = max(run(each, models, noise=0.1)[1].sum() for each in BANDS)
    assert run(Scheduler.ADAPTIVE, models, noise=0.1)[1].sum() > 1.15 * best


def test_under_light_load_it_meets_every_slo():
    assert run(Scheduler.ADAPTIVE, [(300, 1100, 1500), (1200, 4700, 4000), (4000, 17_000, 12_000)])[1].all()


@pytest.mark.parametrize("slo_us", [9000, None])
def test_a_flood_of_cheap_requests_starves_no_other_model(slo_us):
    world, in_time = run(Scheduler.ADAPTIVE, [(200, 70, 1000), (3000, 5000, slo_us)])
    during = (world.requests["model"] == 1) & (world.requests["ended_us"] < 300_000)
    assert (in_time & during).sum() * 3000 > 0.1 * 2 * 300_000


def test_a_model_whose_slo_leaves_no_margin_is_not_starved():
    world, in_time = run(Scheduler.ADAPTIVE, [(200, 150, 1000), (3000, 5000, 3200)], workers=1)
    assert (in_time & (world.requests["model"] == 1)).sum() * 3000 > 0.1 * 300_000


def test_it_spends_little_on_requests_that_end_late():
    def wasted(scheduler):
        world, in_time = run(scheduler, [(1000, 300, 4000)], noise=0.2)
        return ((world.requests["fate"] == RequestOutcome.COMPLETED) & ~in_time).sum()

    assert wasted(Scheduler.ADAPTIVE) < wasted(Scheduler.LEAST_SLACK_TIME_FIRST) / 3


def test_a_slow_worker_gets_what_it_can_end_in_time():
    world, in_time = run(Scheduler.ADAPTIVE, [(1000, 800, 3500)], speeds=[1, 1 / 3])
    assert in_time.all()
    assert set(world.requests["worker"]) == {0, 1}


def test_a_hopeless_request_is_dropped_at_once():
    world, _ = run(Scheduler.ADAPTIVE, [(1000, 10_000, 900)])
    assert (world.requests["ended_us"] == world.requests["scheduled_us"]).all()
