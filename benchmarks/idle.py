"""What waiting callers and large reports cost the server: python -m benchmarks.idle"""

import contextlib
import resource
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import httpx

from app.models.tflite.networks import conv_chain
from benchmarks.harness import Server, databases

WAITERS, SECONDS = 2000, 10
ARRIVAL_S = 30
"""Polls on different jobs make two queries each when they arrive. Only then are they idle."""
IMPORTS, LABELS = 50, 4096


def long_polls(database: str, server: Server, jobs: int) -> None:
    (path := server.folder / "chain.tflite").write_bytes(conv_chain(2, size=8, channels=4))
    server.client.upload_model(path)
    ids = [server.client.submit({"model": path.name}).id for _ in range(jobs)]
    url = httpx.URL(server.url)
    with contextlib.ExitStack() as stack:
        for at in range(WAITERS):
            connection = stack.enter_context(socket.create_connection((url.host, url.port)))
            connection.sendall(
                f"GET /reports/{ids[at % jobs]}?wait=600 HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()
            )
        time.sleep(ARRIVAL_S)
        share_pct = server.process.cpu_percent(SECONDS)
    print(f"{database}, {WAITERS} long polls on {jobs} queued: {share_pct:.1f}% of a core; target: under 10%")


def large_page(server: Server) -> None:
    sheet = "label,iteration_ms\n" + "".join(f"label {at},1\n" for at in range(LABELS))
    with httpx.Client(base_url=server.url, timeout=600) as http, ThreadPoolExecutor() as threads:
        for _ in range(IMPORTS):
            http.post("/imports?iterations=false", content=sheet).raise_for_status()
        before = peak = server.process.memory_info().rss
        page, longest_s = threads.submit(http.get, "/jobs"), 0.0
        while not page.done():
            longest_s = max(longest_s, http.get("/healthz").elapsed.total_seconds())
            peak = max(peak, server.process.memory_info().rss)
    print(
        f"GET /jobs over {IMPORTS} imports of {LABELS} labels: {len(page.result().content) / 1e6:.1f} MB; the server"
        f" went from {before / 1e6:.0f} to {peak / 1e6:.0f} MB; /healthz waited {longest_s:.2f} s at most"
    )


def main() -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 4 * WAITERS), most))
    with databases() as kinds:
        for database, new in kinds.items():
            for jobs in (1, WAITERS):
                with Server(**new(), BENCHD_RUN_JOBS="false") as server:
                    long_polls(database, server, jobs)
    with Server() as server:
        large_page(server)


if __name__ == "__main__":
    main()
