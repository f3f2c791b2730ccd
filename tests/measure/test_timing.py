import gc
import itertools

import pytest

from app.measure.timing import DEFAULT_EXTENT, Extent, time_runs

MS = 1_000_000


class FakeModel:
    """A clock that moves only while the model runs, or while progress is reported."""

    def __init__(self, *costs_ns):
        self.now, self.collecting, self.progress = 0, set(), []
        self._costs = itertools.chain(costs_ns, itertools.repeat(costs_ns[-1]))

    def invoke(self):
        self.now += next(self._costs)
        self.collecting.add(gc.isenabled())

    def report(self, fraction):
        self.progress.append(fraction)
        self.now += 7

    def time(self, extent):
        return time_runs(self.invoke, extent, self.report, lambda: self.now).tolist()


def test_each_sample_is_one_call_and_nothing_else():
    model = FakeModel(900 * MS, 300 * MS, 1, 2 * MS)
    assert model.time(Extent.exactly(5)) == [900, 300, 1e-6, 2, 2]
    assert model.progress == [0.2, 0.4]


def test_the_collector_is_off_during_the_runs_only():
    model = FakeModel(MS)
    model.time(Extent.exactly(3))
    assert (model.collecting, gc.isenabled()) == ({False}, True)


def test_no_runs_means_no_call():
    model = FakeModel(MS)
    assert (model.time(Extent.exactly(0)), model.now) == ([], 0)


@pytest.mark.parametrize(
    ("cost_ms", "runs"), [(0.001, 10_000), (2, 500), (100, 50), (10_000, 15), (200_000, 1)]
)
def test_the_default_is_fifty_runs_and_a_second_within_its_maximums(cost_ms, runs):
    assert len(FakeModel(int(cost_ms * MS)).time(DEFAULT_EXTENT)) == runs


def test_a_model_that_slows_down_does_not_overrun():
    assert len(FakeModel(1, 10_000 * MS).time(DEFAULT_EXTENT)) == 16
