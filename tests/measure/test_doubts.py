import numpy as np
import psutil
import pytest

from app.analysis import trust
from app.host.throttling import ThrottleWatch
from app.measure.pacing import Pacer
from app.measure.timing import Extent, time_runs
from benchd.reports import BackgroundLoad
from tests.support.server import codes


def paced(costs_s, **pace):
    """When each run starts, the samples in seconds, and the rate, on a clock that only runs and pauses move."""
    now, starts, costs = [0.0], [], iter(costs_s)

    def pass_time(seconds):
        now[0] += seconds

    def invoke():
        starts.append(now[0])
        pass_time(next(costs))

    pacer = Pacer(pace.get("delay_ms"), pace.get("rate_per_s"), lambda: now[0], pass_time)
    samples = time_runs(
        invoke, Extent.exactly(len(costs_s)), clock=lambda: int(now[0] * 1e9), before_each=[pacer.wait]
    )
    return starts, (samples / 1000).tolist(), pacer.achieved_rate_per_s


def test_a_delay_lies_between_the_runs_and_in_no_sample():
    assert paced([1, 3, 1], delay_ms=2000) == ([2, 5, 10], [1, 3, 1], 0.25)


def test_a_rate_keeps_its_timetable_and_does_not_catch_up_in_a_burst():
    assert paced([1, 1, 7, 1, 1], rate_per_s=0.5)[0] == [2, 4, 6, 13, 15]


def test_a_rate_that_the_model_cannot_keep_and_too_many_threads_get_warnings(sqlite_server):
    report = sqlite_server.run(
        model="conv_chain_10.tflite", rate_per_s=1e7, iterations=3, threads=psutil.cpu_count() + 1
    )
    assert codes(report) == {"rate_not_kept", "more_threads_than_cpus"}
    assert "few_samples" in {warning["code"] for warning in report["warnings"]}
    assert sqlite_server.result(model="add.tflite", delay_ms=20, iterations=3)["achieved_rate_per_s"] <= 50


@pytest.mark.parametrize(
    ("runs", "named"), [(129, ["p95", "p99"]), (130, ["p99"]), (661, ["p99"]), (662, [])]
)
def test_a_percentile_needs_enough_runs(runs, named):
    said = " ".join(notice.message for notice in trust.about_samples(np.ones(runs)))
    assert [name for name in ("p95", "p99") if name in said] == named


@pytest.mark.parametrize(("end", "fix"), [(1, None), (1.05, None), (1.5, "heat"), (0.6, "`warmup`")])
def test_drift_is_told_from_noise(end, fix):
    times = np.linspace(1, end, 700) * (1 + np.random.default_rng(0).pareto(10, 700))
    assert [fix in notice.message for notice in trust.about_samples(times)] == ([True] if fix else [])


@pytest.mark.parametrize(
    ("load", "expected"),
    [
        ({}, []),
        ({"cpu_pct": 45}, ["background_load"]),
        ({"steal_pct": 9}, ["background_load"]),
        ({"throttled": ["heat", "power", "quota"]}, ["throttled"] * 3),
    ],
)
def test_a_busy_or_throttled_machine_gets_a_warning(load, expected):
    load = BackgroundLoad(**{"load_average_1m": 3, "cpu_pct": 4, "steal_pct": None, **load})
    assert [notice.code for notice in trust.about_machine(load)] == expected


@pytest.mark.parametrize(
    ("path", "before", "after", "causes"),
    [
        ("devices/system/cpu/cpu1/thermal_throttle/core_throttle_count", "7", "9", ["heat"]),
        ("class/thermal/cooling_device0/cur_state", "0", "2", ["heat"]),
        ("class/thermal/cooling_device1/cur_state", "0", "2", []),
        ("devices/platform/soc/soc:firmware/get_throttled", "0", "50005", ["power"]),
        ("devices/platform/soc/soc:firmware/get_throttled", "50000", "50000", []),
    ],
)
def test_throttling_during_the_run_is_read_from_the_kernel(tmp_path, path, before, after, causes):
    files = {
        "class/thermal/cooling_device0/type": "cpufreq-cpu0",
        "class/thermal/cooling_device1/type": "pwm-fan",
        path: before,
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    watch = ThrottleWatch(tmp_path, tmp_path / "proc")
    (tmp_path / path).write_text(after)
    assert watch.causes() == causes
