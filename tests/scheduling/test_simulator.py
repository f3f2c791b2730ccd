import numpy as np
import pytest

from app.analysis.costs.table import SeriesKey
from app.kinds.scenario.layout import WorkerConfig
from app.kinds.scenario.prepared_scenario import transfers_from
from app.scheduling.distribution import TimingDistribution, distribution_of, overlaps_us
from app.scheduling.simulator import Footprint, Simulator
from app.scheduling.traffic import FrameEntry, Frames
from tests.support.virtual import World, chain


def ends_us(distributions, cpus):
    """Of one request for each worker, all released together."""
    world = World(Frames([{0: FrameEntry(0, len(cpus))}]), [chain("A")], ["round_robin"], [None] * len(cpus))
    footprints = {worker: Footprint(1, frozenset(each)) for worker, each in enumerate(cpus)}
    Simulator(distributions, footprints, seed=0).run(world.state, False, lambda: 0, lambda done: None)
    return world.state.records.requests()["ended_us"].tolist()


def test_a_task_speeds_up_once_its_neighbour_has_ended():
    assert ends_us([TimingDistribution([50], [100]), TimingDistribution([200], [400])], [{0}, {1}]) == [
        100,
        250,
    ]


def test_workers_that_share_a_cpu_share_its_time():
    assert ends_us([TimingDistribution([100], [100])] * 3, [{0, 1}] * 3) == [150] * 3


def test_dispatch_and_copies_count_in_the_latency():
    assert ends_us([TimingDistribution([100], [100], copy_us=7, dispatch_us=[30])], [{0}]) == [137]


def test_runs_beside_a_busy_worker_are_kept_apart_from_the_others():
    alone = [(1000 * at, 1000 * at + 105, 100) for at in range(5)]
    crowded = [(1000 * at + lag, 1000 * at + lag + 155, 150) for at in range(5, 8) for lag in (0, 20)]
    steps = np.array(alone + crowded, [(name, float) for name in ("began_us", "ended_us", "inference_us")])
    assert overlaps_us(steps).tolist() == [0] * 5 + [135] * 6
    found = distribution_of(steps, overlaps_us(steps), np.array([10.0] * 9 + [510]))
    assert (set(found.alone_us), set(found.crowded_us), found.copy_us) == ({100}, {150}, 5)
    assert np.mean(found.dispatch_us) == pytest.approx(60)


def test_plans_take_a_transfer_from_the_cost_table_where_it_has_one():
    workers = [
        WorkerConfig(at, device, 1, [0], frozenset(), 0, None) for at, device in enumerate(("CPU", "NPU"))
    ]
    table = {SeriesKey("litert/CPU/1", "litert/NPU/1", False): {100: 10, 300: 30}}
    transfer_us = transfers_from(table, workers, lambda *_: 777)
    assert (transfer_us(0, 1, 100), transfer_us(1, 0, 100)) == (20, 777)
