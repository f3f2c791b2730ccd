import contextlib
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.support.programs import Postgres
from tests.support.server import problem, until

pytestmark = pytest.mark.slow


@pytest.fixture
def cluster():
    with contextlib.closing(Postgres()) as own:
        yield own


@contextlib.contextmanager
def frozen(cluster):
    (master := psutil.Process(cluster.pid)).suspend()
    processes = [master, *master.children()]
    try:
        for process in processes:
            process.suspend()
        yield
    finally:
        for process in processes:
            process.resume()


def test_a_frozen_database_gives_503_and_the_server_recovers_or_stops(cluster, new_server):
    server = new_server(database_url=cluster.new_database())
    job_id = server.reaches(server.submit(model="add.tflite", iterations=10, delay_ms=200), "measuring")
    with frozen(cluster), ThreadPoolExecutor(40) as threads:
        routes = ["/readyz", f"/reports/{job_id}?wait=90", "/metrics", *["/jobs"] * 37]
        for answer in threads.map(server.http.get, routes):
            assert "database" in problem(answer, 503)
        assert server.http.get("/healthz").is_success
    until(lambda: server.http.get("/readyz").is_success)
    report = server.finished(job_id)
    assert (report["passed"], report["attempts"]) == (True, 1)

    server.reaches(server.submit(model="endless.tflite"), "making its first runs")
    with frozen(cluster):
        server.process.terminate()
        until(lambda: "stopping" in server.output())
        server.process.terminate()
        assert server.process.wait(60) == 0
    assert "Traceback" not in server.output()
