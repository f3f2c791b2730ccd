import functools
import itertools

import numpy as np
import pytest

from app.analysis.change_points import MIN_STRETCH, _best_bounds
from tests.support import outputs
from tests.support.server import problem


def test_a_step_names_the_tags_on_each_side_and_a_new_machine(server):
    noise = np.random.default_rng(0).normal(1, 0.005, 24)
    for commit, level in enumerate([10] * 8 + [11] * 8 + [14] * 8):
        query = {
            "name": "stepping",
            "pool": "lab",
            "machine": "new" if commit >= 16 else "old",
            "tag": f"commit={commit}",
        }
        server.http.post("/imports", params=query, json={"iteration_ms": [level * noise[commit]]})
    (series,) = server.http.get("/history?name=stepping").json()["series"]
    assert (series["pool"], series["metric"], series["points"][0]["caveat"]) == ("lab", "p50_ms", "imported")
    found = [
        (each["before"]["tags"], each["after"]["tags"], round(each["change_pct"] / 10), each["marks"])
        for each in series["change_points"]
    ]
    assert found == [
        ({"commit": "7"}, {"commit": "8"}, 1, []),
        ({"commit": "15"}, {"commit": "16"}, 3, ["machine"]),
    ]
    assert [at for at, point in enumerate(series["points"]) if point["marks"]] == [16]
    assert len(server.http.get("/history?name=stepping&tag=commit=3").json()["series"][0]["points"]) == 1
    assert server.http.get("/history?name=stepping&pool=local").json() == {"series": []}


def cuts(start, stop):
    """Every list of bounds from `start` to `stop` with no stretch too short."""
    if stop - start >= MIN_STRETCH:
        yield [start, stop]
    for middle in range(start + MIN_STRETCH, stop):
        yield from ([start, *rest] for rest in cuts(middle, stop))


@pytest.mark.parametrize("length", [6, 7, 11, 16])
def test_the_search_for_steps_finds_the_best_of_all_cuts(length):
    def cost(values, bounds):
        return sum(
            values[start:stop].var() * (stop - start) + 4 for start, stop in itertools.pairwise(bounds)
        )

    for values in np.random.default_rng(length).normal(0, 2, (10, length)).cumsum(axis=1):
        assert _best_bounds(values, 4) == min(cuts(0, length), key=functools.partial(cost, values))


def test_a_new_runtime_version_is_marked(sqlite_server):
    for version in ("2.9.0", "2.10.0"):
        sqlite_server.http.post(
            "/imports?name=versions", content=outputs.SNPE_BENCH.replace("2.9.0", version)
        )
    cpu, dsp = sqlite_server.http.get("/history?name=versions").json()["series"]
    assert (cpu["device"], dsp["metric"], [point["marks"] for point in dsp["points"]]) == (
        "CPU",
        "mean_ms",
        [[], ["runtime_version"]],
    )


def test_runs_of_any_kind_with_the_same_settings_share_a_series(sqlite_server):
    job = {"name": "kinds", "model": "add.tflite", "iterations": 2}
    sqlite_server.run(**job)
    sqlite_server.run(**job, sweep={"threads": [1, 2]})
    sqlite_server.run(**job, inputs={"x": {"shape": [2, 8]}})
    sqlite_server.run(**job, device="NPU")
    sqlite_server.run(name="kinds", baseline="conv_chain_10.tflite", candidate="add.tflite", max_time_s=0.001)
    found = [
        (each["threads"], "shapes" in each["settings"], [point["kind"] for point in each["points"]])
        for each in sqlite_server.http.get("/history?name=kinds").json()["series"]
    ]
    assert found == [
        (1, False, ["latency", "sweep", "compare"]),
        (2, False, ["sweep"]),
        (1, True, ["latency"]),
    ]
    assert "name" in problem(sqlite_server.http.get("/history"), 422)
