"""The API as the database and the bodies grow: python -m benchmarks.growth"""

import asyncio
import statistics
import sys
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from functools import partial

import httpx
import sqlalchemy as sa

from app.settings import Settings
from app.store.database import Database, database_url
from app.store.tables import job_files, job_tags, jobs
from benchmarks.harness import Server, databases, model, print_ratio

ROUNDS = 15
NAMES = 16
MODEL = "add_trivial.tflite"
RARE = {"model": "rare.tflite", "name": "rare", "tags": {"commit": "first"}, "iterations": 200}
QUERIES = (
    "/jobs",
    "/jobs?status=failed",
    "/jobs?name=series-1",
    "/jobs?tag=branch=main",
    "/jobs?tag=commit=first",
    "/jobs?tag=branch=main&status=succeeded&pool=local&kind=latency",
    f"/jobs?model={MODEL}",
    "/jobs?model=rare.tflite",
    "/jobs?passed=false",
    "/jobs?passed=true&tag=branch=main",
    "/jobs?since=2000-02-01",
    "/jobs?until=2000-01-02",
    "/jobs?since=2000-01-02&until=2000-01-03&name=series-1",
    "/jobs?id_prefix={id:.8}",
    "/jobs/{id}",
    "/reports/{id}?wait={round}",  # A new address each time, so that it is not answered from memory.
    "/history?name=series-1",
    "/history?name=series-1&tag=branch=main&limit=200",
    "/history?name=rare",
    "/history?name=rare&tag=branch=main",
)


async def copy_last_job(server: Server, total: int) -> None:
    """Rows as real jobs leave them, under several names and tags, without their samples."""
    settings = Settings(data_dir=server.folder, database_url=server.environment.get("BENCHD_DATABASE_URL"))
    database = Database(database_url(settings))
    (job,) = await database.rows(sa.select(jobs).order_by(jobs.c.seq.desc()).limit(1))
    (file,) = await database.rows(sa.select(job_files).where(job_files.c.job == job.seq))
    for start in range(job.seq + 1, total, 5000):
        seqs = range(start, min(start + 5000, total + 1))
        tags = {seq: {"branch": "main" if seq // NAMES % 2 else "other", "commit": str(seq)} for seq in seqs}
        own = {seq: {"seq": seq, "id": str(uuid.uuid4()), "name": f"series-{seq % NAMES}"} for seq in seqs}
        for seq in seqs:
            own[seq]["created_at"] = datetime(2000, 1, 1, tzinfo=UTC) + timedelta(hours=seq / 4)
        async with database.write() as connection:
            await connection.execute(
                jobs.insert(),
                [job._asdict() | own[seq] | {"job": job.job | {"tags": tags[seq]}} for seq in seqs],
            )
            await connection.execute(job_files.insert(), [file._asdict() | {"job": seq} for seq in seqs])
            await connection.execute(
                job_tags.insert(),
                [
                    {"job": seq, "key": key, "value": value}
                    for seq in seqs
                    for key, value in tags[seq].items()
                ],
            )
    if not database.is_sqlite:  # As autovacuum would have, over the months.
        async with database.write() as connection:
            await connection.execute(sa.text("ANALYZE"))
    await database.close()


def filled(server: Server, total: int) -> Callable[[str, int], float]:
    """Returns the timer for its queries. The rare job is the oldest, where a scan finds it last."""
    for name in (RARE["model"], MODEL):
        server.client.upload_model(model(MODEL), str(name))
    job_id = server.client.run(RARE).id
    server.client.run({"model": MODEL, "iterations": 200})
    asyncio.run(copy_last_job(server, total))
    http = httpx.Client(base_url=server.url, trust_env=False, timeout=60)

    def time_ms(query: str, round: int) -> float:
        began = time.perf_counter()
        http.get(query.format(id=job_id, round=round)).raise_for_status()
        return 1000 * (time.perf_counter() - began)

    return time_ms


def with_more_jobs() -> None:
    with databases() as kinds:
        for database, new in kinds.items():
            with Server(**new()) as large, Server(**new()) as small:
                timers = filled(large, 100_000), filled(small, 10_000)
                for query in QUERIES:
                    rounds = [[time_ms(query, round) for time_ms in timers] for round in range(1 + ROUNDS)]
                    many, few = zip(*rounds[1:], strict=True)
                    print_ratio(f"{database} {query}", "ms", many, few, "10,000 jobs", "at most 1.5")


def watched(server: Server, what: str, work: Callable[[], object]) -> None:
    """The server's resident memory, and how long it keeps a probe waiting, while it does the work."""
    before, peak, waits_ms = (rss := server.process.memory_info().rss), rss, []
    worker = threading.Thread(target=work)
    with httpx.Client(base_url=server.url, trust_env=False) as http:
        worker.start()
        while worker.is_alive():
            waits_ms.append(1000 * http.get("/healthz").elapsed.total_seconds())
            peak = max(peak, server.process.memory_info().rss)
            time.sleep(0.005)
    print(
        f"{what}: {(peak - before) / 2**20:.1f} MiB more memory; a probe waited {statistics.median(waits_ms):.1f} ms"
        f" in the median and {max(waits_ms):.0f} ms at most"
    )


def with_large_bodies() -> None:
    def gibibyte() -> Iterator[bytes]:
        return (bytes(2**20) for _ in range(2**10))

    with Server() as server, httpx.Client(base_url=server.url, trust_env=False, timeout=300) as http:

        def upload() -> None:
            assert http.put("/files/large", content=gibibyte()).json()["size_bytes"] == 2**30

        def download(route: str) -> None:
            http.get(route).raise_for_status()

        watched(server, "a 1 GiB upload (target: under 100 MiB)", upload)
        server.client.upload_model(model(MODEL))
        job_id = server.client.run({"model": MODEL, "iterations": 1_000_000}).id
        for route in ("", "/iterations?format=csv", "/spread"):
            watched(
                server,
                f"a million samples, /reports/ID{route}",
                partial(download, f"/reports/{job_id}{route}"),
            )


if __name__ == "__main__":
    for name, part in {"jobs": with_more_jobs, "bodies": with_large_bodies}.items():
        if name in sys.argv[1:] or not sys.argv[1:]:
            part()
