"""What polling costs the API, and a measurement: python -m benchmarks.polling. It needs `wrk`."""

import asyncio
import contextlib
import math
import os
import re
import subprocess
import sys
import time

import httpx
import numpy as np

from app.analysis.statistics import median_interval
from benchd import Client, LatencyResult
from benchmarks.harness import PROGRAMS, Server, databases, model, print_ratio
from scripts.services import free_port

ROUNDS, SECONDS = 7, 1
CLIENTS, PAIRS = 100, 250
RETINAFACE = "retinaface_mbv2_quant_160.tflite"


def rate(url: str, connections: int, token: str) -> float:
    command = ["wrk", "-t1", f"-c{connections}", f"-d{SECONDS}s", "-H", f"Authorization: Bearer {token}", url]
    said = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "Non-2xx" not in said, said
    return float(re.findall(r"Requests/sec: +([\d.]+)", said)[0])


def against_a_bare_route(database: str, server: Server) -> None:
    """With a token from the database, as a shared server has."""
    server.client.upload_model(model(RETINAFACE))
    route = f"/reports/{(job_id := server.client.run({'model': RETINAFACE, 'iterations': 200}).id)}"
    (body := server.folder / "report").write_text(server.client.export(job_id, "json"))
    command = [str(PROGRAMS / "benchd"), "token", "create", "reader", "--scope", "read"]
    token = subprocess.check_output(command, env=server.environment, text=True).strip()
    bare_url = f"http://127.0.0.1:{(port := free_port())}{route}"
    with subprocess.Popen([sys.executable, "-m", "benchmarks.bare_route", str(body), str(port)]) as bare:
        try:
            transport = httpx.HTTPTransport(retries=6)
            assert httpx.Client(transport=transport).get(bare_url).content == body.read_bytes()
            for connections, target in ((CLIENTS, "at least 0.5"), (1, "none")):
                urls = server.url + route, bare_url
                ours, theirs = zip(
                    *([rate(url, connections, token) for url in urls] for _ in range(ROUNDS)), strict=True
                )
                print_ratio(
                    f"{database}, {connections} connections", "/s", ours, theirs, "bare route", target
                )
        finally:
            bare.terminate()


class Pollers:
    """Each asks once a second, on its own connection, for the report of the job that runs."""

    def __init__(self, url: str) -> None:
        self._url = httpx.URL(url)
        self.job_id: str | None = None
        self.answered = 0

    async def poll(self, offset_s: float) -> None:
        streams = None
        while True:
            await asyncio.sleep(1 - (time.monotonic() - offset_s) % 1)
            if job_id := self.job_id:  # The job may end while this connects.
                if not streams or streams[0].at_eof():
                    streams = await asyncio.open_connection(self._url.host, self._url.port)
                reader, writer = streams
                writer.write(f"GET /reports/{job_id} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
                head = await reader.readuntil(b"\r\n\r\n")
                assert head.startswith(b"HTTP/1.1 200"), head
                await reader.readexactly(int(re.findall(rb"content-length: (\d+)", head)[0]))
                self.answered += 1


async def beside_a_measurement(client: Client) -> None:
    """The pollers keep to the CPU that the server has. In real use they are on other machines."""
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    pollers, log_ratios, polled_s = Pollers(client.url), [], 0.0
    tasks = [asyncio.create_task(pollers.poll(at / CLIENTS)) for at in range(CLIENTS)]
    for pair in range(PAIRS):
        p50_ms = {}
        for is_polled in (True, False) if pair % 2 else (False, True):
            job_id = (await asyncio.to_thread(client.submit, {"model": RETINAFACE, "iterations": 100})).id
            pollers.job_id, began = job_id if is_polled else None, time.monotonic()
            result = (await asyncio.to_thread(client.wait, job_id)).result
            assert isinstance(result, LatencyResult)
            pollers.job_id, p50_ms[is_polled] = None, result.typical_ms
            polled_s += is_polled * (time.monotonic() - began)
        log_ratios.append(math.log(p50_ms[True] / p50_ms[False]))
    for task in tasks:
        task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await task
    low, high = np.exp(median_interval(np.array(log_ratios)) or ())
    print(
        f"p50 under {pollers.answered / polled_s:.0f} polls a second, against idle: {np.exp(np.median(log_ratios)):.3f}"
        f" (95% interval {low:.3f} to {high:.3f}, {PAIRS} pairs); target: at most 1.03"
    )


def main(*parts: str) -> None:
    if not parts or "rate" in parts:
        with databases() as kinds:
            for database, new in kinds.items():
                with Server(**new()) as server:
                    against_a_bare_route(database, server)
    if not parts or "measurement" in parts:
        with Server() as server:
            server.client.upload_model(model(RETINAFACE))
            asyncio.run(beside_a_measurement(server.client))


if __name__ == "__main__":
    main(*sys.argv[1:])
