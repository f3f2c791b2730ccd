"""Jobs from 50 clients, with and without `kill -9` of the server: python -m benchmarks.soak [PostgreSQL [THOUSANDS]]

THOUSANDS is the number of jobs in the run without kills.
"""

import contextlib
import random
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import httpx

from benchd import BenchdError, Client, LatencyResult, Status
from benchmarks.harness import Server, databases, model

JOBS, CLIENTS, KILLS = 1000, 50, 20
JOB = {"model": "add_trivial.tflite", "iterations": 50}


def one_client(url: str, jobs: int, client_number: int) -> list[str]:
    """It runs its jobs one after another. A request with no answer is sent again under the same key."""
    acknowledged: list[str] = []
    with Client(url) as client:
        for number in range(jobs // CLIENTS):
            name = f"{client_number}.{number}"
            while len(acknowledged) == number:
                with contextlib.suppress(BenchdError):
                    acknowledged.append(client.submit(JOB | {"name": name}, idempotency_key=name).id)
                time.sleep(0.2)
            client.wait(acknowledged[-1])
    return acknowledged


def finished(client: Client) -> int:
    metrics = httpx.get(f"{client.url}/metrics", trust_env=False, timeout=60).text
    return int(float(metrics.partition('benchd_jobs{pool="local",status="succeeded"} ')[2].split()[0]))


def soak(server: Server, jobs: int, moments: list[int], act: str) -> None:
    """At each of the moments, counted in finished jobs, it kills the server or looks at it."""
    server.client.upload_model(model(str(JOB["model"])))
    with ThreadPoolExecutor(CLIENTS) as clients:
        running = clients.map(partial(one_client, server.url, jobs), range(CLIENTS))
        for moment in moments:
            while finished(server.client) < moment:
                time.sleep(0.5)
            if act == "kill":
                time.sleep(random.random() / 2)
                server.process.kill()
                server.process.wait()
                server.start()
            else:
                family = [server.process, *server.process.children()]
                sizes = [
                    f"{each.memory_info().rss / 2**20:.1f} MiB, {each.num_fds()} files" for each in family
                ]
                print(f"  after {moment} jobs: server {sizes[0]}; fork server {sizes[1]}", flush=True)
        acknowledged = [job_id for ids in running for job_id in ids]
    check(server.client, jobs, acknowledged)


def check(client: Client, jobs: int, acknowledged: list[str]) -> None:
    stored = list(client.jobs())
    assert sorted(each.id for each in stored) == sorted(set(acknowledged))
    assert len({each.name for each in stored}) == len(stored) == jobs
    for report in stored:
        result = client.report(report.id).result
        assert report.status == Status.SUCCEEDED, report.reason()
        assert isinstance(result, LatencyResult)
        assert len(result.iteration_ms or ()) == JOB["iterations"]
        assert client.log(report.id).count("] succeeded") == 1
    print(
        f"  each of {jobs} ended once; jobs by their attempts: {dict(Counter(each.attempts for each in stored))}"
    )


def main(database: str = "SQLite", thousands: str = "1") -> None:
    watched = int(thousands) * JOBS
    with databases() as kinds:
        for act, jobs, moments in (
            ("kill", JOBS, sorted(random.sample(range(JOBS - CLIENTS), KILLS))),
            ("look", watched, [watched * tenths // 10 for tenths in range(1, 10)]),
        ):
            print(f"{database}, {KILLS if act == 'kill' else 'no'} kills:", flush=True)
            with Server(**kinds[database]()) as server:
                soak(server, jobs, moments, act)


if __name__ == "__main__":
    main(*sys.argv[1:])
