"""`duration_s`: the loop on a fake clock, the sensors on a fake sysfs, and whole jobs."""

import contextlib
import math
import time

import numpy as np
import psutil
import pytest

from app.analysis import trust
from app.analysis.statistics import summarise
from app.host.sensor_log import SensorLog
from app.measure.pacing import Pacer
from app.measure.sustained import Recording, time_for
from tests.support import looping, models
from tests.support.kernel import FAULTS, Kernel
from tests.support.server import Server, codes, problem, until

HEAT = "sys/class/thermal/thermal_zone0/temp"
LIMIT = 200


def frequency(cpu, entry="scaling_cur_freq"):
    return f"sys/devices/system/cpu/cpu{cpu}/cpufreq/{entry}"


def recorded(duration_s, cost_ms, most_runs=10**6, rate_per_s=None):
    """The recording, every run's time and the progress. `cost_ms` takes the second and the run's position."""
    now_ns, times_ms, progress, recording = [0], [], [], Recording(most_runs)

    def pass_time(seconds):
        now_ns[0] += round(seconds * 1e9)

    def invoke():
        times_ms.append(cost_ms(now_ns[0] / 1e9, len(times_ms)))
        pass_time(times_ms[-1] / 1000)

    pace = [Pacer(None, rate_per_s, lambda: now_ns[0] / 1e9, pass_time).wait] if rate_per_s else []
    time_for(duration_s, invoke, recording, progress.append, lambda: now_ns[0], pace)
    return recording, np.array(times_ms), progress


def test_the_first_minute_is_set_against_the_last():
    recording, times_ms, progress = recorded(
        200, lambda at_s, _: 40 if at_s < 60 else 80 if at_s < 140 else 50
    )
    found = recording.result(200)
    assert (found.elapsed_s, found.window_s, found.runs, found.slowdown_pct) == (200, 60, 3700, 25)
    assert (found.first.start_s, found.first.runs, found.first.p95_ms) == (0, pytest.approx(1500, abs=2), 40)
    assert (found.last.start_s, found.last.runs, found.last.p95_ms) == (140, pytest.approx(1200, abs=2), 50)
    assert [each.p50_ms for each in found.timeline] == [40] * 6 + [80] * 8 + [50] * 6
    assert sum(each.runs for each in found.timeline) == 3700
    assert recording.rows_ms[:, 0].tolist() == times_ms.tolist()
    assert (progress == sorted(progress), progress[len(progress) // 2]) == (
        True,
        pytest.approx(0.5, abs=0.05),
    )
    (warning,) = trust.about_sustained(found, found.runs)
    assert (warning.code, "from 40 ms in the first 60 s to 50 ms" in warning.message) == ("drift", True)


def test_pauses_count_toward_the_duration_and_a_short_run_compares_its_halves():
    found = recorded(20, lambda *_: 2, rate_per_s=50)[0].result(20)
    assert (found.window_s, found.runs, found.slowdown_pct) == (10, 1000, 0)
    assert not list(trust.about_sustained(found, found.runs))


def test_a_run_longer_than_a_window_gives_no_slowdown():
    found = recorded(10, lambda *_: 7000)[0].result(10)
    assert (found.elapsed_s, found.first.p50_ms, found.last.p50_ms, found.slowdown_pct) == (
        14,
        None,
        7000,
        None,
    )
    assert {each.code for each in trust.about_sustained(found, 2)} == {"few_samples"}


def test_past_the_limit_it_runs_on_and_neither_a_stall_nor_a_period_is_lost():
    def cost_ms(at_s, position):
        return 500 if position == 30_001 else (3 if position % 4 == 0 else 1) * (1 if at_s < 60 else 2)

    recording, times_ms, _ = recorded(120, cost_ms, most_runs=1000)
    found, kept_ms = recording.result(120), recording.rows_ms[:, 0]
    assert (found.elapsed_s >= 120, found.runs, found.slowdown_pct) == (True, len(times_ms), 100)
    assert 450 < len(kept_ms) <= 1000
    assert np.isin(kept_ms, [3, 6]).mean() == pytest.approx(0.25, abs=0.02)
    exact = {name: summarise(times_ms)[name] for name in ("mean_ms", "min_ms", "max_ms", "stddev_ms")}
    assert recording.statistics() == pytest.approx(exact)


def test_a_decoders_sequences_are_kept_whole():
    recording = Recording(100, group=7)
    for block in np.array_split(np.arange(7000.0), 333):
        recording.add(block[:, None], block[-1])
    sequences = recording.rows_ms.reshape(-1, 7)
    assert (sequences % 7 == np.arange(7)).all()
    assert (sequences[0, 0], sequences[-1, 0] > 5000) == (0, True)


def test_each_span_has_its_own_readings_and_only_the_jobs_cpus_count(tmp_path):
    kernel = Kernel(tmp_path)
    kernel.write({frequency(0): "3000000", frequency(1): "600000", frequency(2): "2400000"})
    with SensorLog({0, 1, 2}, 0.002, kernel.sys) as log:

        def span(millidegrees, khz):
            kernel.write({HEAT: millidegrees, frequency(2, "cpuinfo_cur_freq"): khz})
            for _ in range(2):  # The first reading may have begun before the change.
                start_s = time.perf_counter()
                until(
                    lambda at=start_s: (
                        log.temperature_c(at, math.inf) and log.frequency_mhz(at, math.inf, {0})
                    )
                )
            return start_s, time.perf_counter()

        spans = span("45000", "<unknown>"), span("82500", "1500000")
    assert [(log.temperature_c(*each), log.frequency_mhz(*each, {1, 2})) for each in spans] == [
        (45, 2400),
        (82.5, 1500),
    ]


@pytest.mark.parametrize("fault", FAULTS)
def test_a_failing_sensor_costs_only_its_own_figure(tmp_path, fault):
    with Kernel(tmp_path) as kernel:
        kernel.write({HEAT: fault, frequency(0): fault, frequency(1): "900000"})
        with SensorLog({0, 1}, 0.002, kernel.sys) as log:
            until(lambda: log.frequency_mhz(0, math.inf, {0, 1}) == 900)
    assert (log.temperature_c(0, math.inf), log.frequency_mhz(0, math.inf, {0})) == (None, None)


@pytest.fixture(scope="module")
def board(tmp_path_factory):
    """A server with sensors, and a low limit of samples."""
    kernel = Kernel(tmp_path_factory.mktemp("kernel"))
    kernel.write({HEAT: "61500"} | {frequency(cpu): "1800000" for cpu in range(psutil.cpu_count())})
    with contextlib.closing(Server(tmp_path_factory.mktemp("server"), max_iterations=LIMIT)) as server:
        server.environment |= kernel.environment()
        server.start().put("add.tflite", models.add())
        yield server


def test_a_fast_model_runs_for_the_whole_time_and_every_view_shows_it(board):
    report = board.run(model="add.tflite", name="hot", duration_s=1, budgets={"slowdown_pct": -100})
    result, found = report["result"], report["result"]["sustained"]
    assert (found["elapsed_s"] >= 1, found["window_s"], report["job"]["timeout_s"]) == (True, 0.5, 601)
    assert len(result["iteration_ms"]) == result["iterations"] <= LIMIT < found["runs"]
    assert result["max_ms"] >= max(result["iteration_ms"])
    assert codes(report) == {"samples_thinned"}
    assert (found["last"]["temperature_c"], found["last"]["frequency_mhz"]) == (61.5, 1800)
    assert (report["passed"], report["budgets"][0]["value"]) == (False, found["slowdown_pct"])
    markdown = board.http.get(f"/reports/{report['id']}?format=markdown").text
    for text in markdown, " ".join(board.command("report", report["id"]).stdout.split()):
        assert all(words in text for words in ("lowdown %", "in the first 0.5 s", "61.5 C, 1,800 MHz")), text

    plain = board.run(model="add.tflite", name="hot", iterations=2, cold=False)
    assert not {"duration_s", "cold"} & plain["job"].keys()
    series = board.http.get("/history?name=hot").json()["series"]
    assert [each["settings"].get("duration_s") for each in series] == [1, None]
    assert series[0]["points"][0]["metrics"] == {"slowdown_pct": found["slowdown_pct"]}


def test_a_sweeps_runs_each_last_that_long_and_share_the_limit(board):
    report = board.run(model="add.tflite", duration_s=0.2, sweep={"xnnpack": [True, False]})
    results = [each["result"] for each in report["result"]["runs"]]
    assert [each["sustained"]["elapsed_s"] >= 0.2 for each in results] == [True, True]
    assert sum(len(each["iteration_ms"]) for each in results) <= LIMIT
    assert report["job"]["run_timeout_s"] == 600.2


def test_a_pipeline_keeps_its_stages_and_tokens(board):
    board.put("counting.tflite", looping.counting_decoder())
    pipeline = {"decode": {"prompt": [4, 1], "tokens": 9}, "tips": []}
    result = board.result(model="counting.tflite", pipeline=pipeline, duration_s=0.5)
    assert result["pipeline"]["decode"]["tokens"] == looping.counted([4, 1], 9)
    stages_ms = sum(each["mean_ms"] for each in result["stages"].values())
    assert stages_ms == pytest.approx(np.mean(result["iteration_ms"]))


def test_a_candidate_inherits_the_duration_and_its_budget_is_judged(board):
    stored = board.run(model="add.tflite", duration_s=0.3, budgets={"slowdown_pct": -100})
    report = board.run(baseline={"report": stored["id"]}, candidate="add.tflite", max_time_s=0.1)
    old, new = report["result"]["baseline"], report["result"]["candidate"]
    assert (old["sustained"], new["sustained"]["elapsed_s"] >= 0.3) == (None, True)
    assert new["max_ms"] == max(new["iteration_ms"])
    assert (report["passed"], report["budgets"][0]["value"]) == (False, new["sustained"]["slowdown_pct"])


ADD = {"model": "add.tflite"}
LONG = ADD | {"duration_s": 900}
REFUSED = {
    "iterations and duration_s exclude": LONG | {"iterations": 5},
    "timeout_s: it would end the 900 s": LONG | {"timeout_s": 900},
    "run_timeout_s: it would end the 900 s": LONG | {"sweep": {"threads": [1]}, "run_timeout_s": 800},
    "timeout_s: it would end the 1800 s": LONG | {"sweep": {"threads": [1, 2]}, "timeout_s": 1000},
    "timeout_s: it would end the 960 s": {"baseline": ADD, "candidate": LONG, "timeout_s": 950},
    "baseline.duration_s": {"baseline": LONG, "candidate": LONG},
    "its first 60 s would have none": LONG | {"delay_ms": 60_000},
    "budgets.slowdown_pct": ADD | {"budgets": {"slowdown_pct": 5}},
    "duration_s: must be": ADD | {"duration_s": 0},
}


@pytest.mark.parametrize("said", REFUSED)
def test_what_cannot_be_honoured_is_refused_at_submission(board, said):
    assert said in problem(board.http.post("/jobs", json=REFUSED[said]), 422)
