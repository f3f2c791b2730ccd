import json
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

import benchd
from tests.support.server import problem

MAX = 2147483647
UPSTREAM = {"b1": {"op1": {"0": [[100, 888]], "1": [[100, 100], [200, 200]]}}}


class Table:
    def __init__(self, server):
        self.http, self.route = server.http, f"/costs/{uuid.uuid4()}"

    def put(self, document):
        return self.http.put(self.route, json=document)

    def get(self):
        return self.http.get(self.route).json()

    def add(self, *pairs, **key):
        key = {"backend": "b1", "operation": "op1", "quant": True, **key}
        body = [{**key, "size": size, "time_us": time_us} for size, time_us in pairs]
        return self.http.post(f"{self.route}/measurements", json=body)

    def at(self, size, **key):
        params = {"backend": "b1", "operation": "op1", "quant": True, "size": size, **key}
        return self.http.get(f"{self.route}/lookup", params=params).json()["time_us"]


@pytest.fixture
def table(server):
    return Table(server)


def test_lookups_interpolate_in_truncating_integers(table):
    for points, expected in [
        ({100: 100, 200: 200}, {100: 100, 150: 150, 200: 200, 50: 50, 300: 300}),
        ({100: 888}, {100: 888, 5: 888}),
        ({100: 100, 200: 200, 400: 300}, {300: 250, 600: 400}),
        ({100: 100, 400: 90}, {200: 97}),
        ({100: 100, 400: 110}, {50: 99}),
        ({100: 10, 200: 200}, {10: 1}),
        ({100: 200, 200: 100}, {299: 1, 300: 1, 301: 200}),
        ({100: 0, 200: 0}, {100: 0, 150: 1}),
    ]:
        table.put({"b1": {"op1": {"1": list(points.items())}}})
        assert {size: table.at(size) for size in expected} == expected


def test_what_was_never_measured_is_minus_one(table):
    table.add((100, 5))
    assert [table.at(100, **key) for key in ({"backend": "b2"}, {"operation": "op2"}, {"quant": 0})] == [
        -1
    ] * 3


def test_an_update_averages_with_the_old_time(table):
    assert [(table.add((100, time_us)), table.at(100))[1] for time_us in (100, 201, 10)] == [100, 150, 80]


def test_the_mark_holds_for_every_size_until_a_put(table):
    table.add((100, 5), (200, MAX), (300, 7))
    assert (table.get(), table.at(1)) == ({"b1": {"op1": {"1": [[300, MAX]]}}}, MAX)
    table.put(UPSTREAM)
    assert table.at(150) == 150


def test_the_file_goes_in_and_comes_out(table):
    as_onert_writes = json.dumps(UPSTREAM).encode() + b" "
    assert table.http.put(table.route, content=as_onert_writes).json() == table.get() == UPSTREAM
    assert (table.at(150), table.at(100, quant=False)) == (150, 888)


def test_a_put_replaces_only_the_series_that_it_names(table):
    table.put(UPSTREAM | {"b2": {"b1": {"0": [[8, 1]]}}})
    table.put({"b1": {"op1": {"1": [[9, 1], [3, 4], [9, 2]]}}, "b2": {"b1": {"0": []}}})
    assert table.get() == {"b1": {"op1": {"0": [[100, 888]], "1": [[3, 4], [9, 2]]}}}


def test_concurrent_updates_lose_nothing(table):
    with ThreadPoolExecutor(8) as threads:
        assert all(threads.map(lambda size: table.add((size, size)).is_success, range(64)))
    assert table.get()["b1"]["op1"]["1"] == [[size, size] for size in range(64)]


def test_a_bad_table_is_refused_whole_with_the_path_of_its_entry(table):
    table.put(UPSTREAM)
    for series, path in [
        ({"0": [[1, 1], [2, -5]]}, "b.op.0[1][1]"),
        ({"0": [[1.5, 1]]}, "b.op.0[0][0]"),
        ({"0": [[2**32, 1]]}, "b.op.0[0][0]"),
        ({"1": [[1, MAX + 1]]}, "b.op.1[0][1]"),
        ({"1": [[1, True]]}, "b.op.1[0][1]"),
        ({"0": [1, 2]}, "b.op.0[0]"),
        ({"0": [[1, 2, 3]]}, "b.op.0[0]"),
        ({"2": []}, "b.op.2"),
        ([[1, 2]], "b.op"),
    ]:
        assert problem(table.put({"b1": {"op1": {"0": []}}, "b": {"op": series}}), 422).startswith(f"{path}:")
    assert problem(table.add((1, 1), (2, -1)), 422).startswith("[1].time_us:")
    assert table.get() == UPSTREAM


def test_a_misspelt_pool_is_not_taken_for_an_empty_one(sqlite_server):
    assert "did you mean 'local'" in problem(sqlite_server.http.get("/costs/locl"), 404)


def test_the_client_reads_and_writes_the_table(sqlite_server):
    with benchd.Client(sqlite_server.url) as client:
        client.put_costs(UPSTREAM, pool="board")
        transfer = benchd.CostMeasurement(backend="b1", operation="b2", quant=False, size=8, time_us=3)
        client.add_costs([transfer], pool="board")
        assert client.costs("board")["b1"]["b2"] == {"0": [(8, 3)]}
        assert client.cost_us("b1", "op1", True, 150, pool="board") == 150
