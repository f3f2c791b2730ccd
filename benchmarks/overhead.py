"""What benchd adds: to each timed run, and to a whole job."""

import subprocess
import sys
import time
from pathlib import Path

import httpx

from benchd import Client, LatencyResult
from benchmarks.harness import PROGRAMS, model, print_ratio, server

ROUNDS = 21


def against_a_bare_loop(client: Client, path: Path, runs: int, target: str) -> float:
    """Fresh processes on the same CPUs, turn about."""
    client.upload_model(path)
    ours, theirs = [], []
    for _ in range(ROUNDS):
        result = client.run({"model": path.name, "iterations": runs}).result
        assert isinstance(result, LatencyResult)
        ours.append(result.typical_ms * 1000)
        command = [
            sys.executable,
            "-m",
            "benchmarks.bare_loop",
            "p50",
            str(path),
            *map(str, (runs, *result.cpus)),
        ]
        theirs.append(float(subprocess.run(command, capture_output=True, check=True).stdout) * 1000)
    return print_ratio(f"p50 of {path.name}", "us", ours, theirs, "bare loop", target)


def against_litert_benchmark(client: Client, path: Path) -> float:
    """One POST that carries the model and waits for the report, against one whole process."""
    ours, theirs = [], []
    with httpx.Client(base_url=client.url, timeout=60, trust_env=False) as http:
        for _ in range(ROUNDS + 1):
            start = time.perf_counter()
            form = {"model": (path.name, path.read_bytes()), "job": ("job.json", b'{"iterations": 50}')}
            report = http.post("/jobs?wait=60", files=form).json()
            ours.append(time.perf_counter() - start)
            assert len(report["result"]["iteration_ms"]) == 50
            start = time.perf_counter()
            command = [str(PROGRAMS / "litert-benchmark"), "--model", str(path), "--num_runs", "50"]
            subprocess.run(command, capture_output=True, check=True)
            theirs.append(time.perf_counter() - start)
    # The first round warms both up.
    return print_ratio(
        f"50 runs of {path.name}", "s", ours[1:], theirs[1:], "litert-benchmark", "at most 0.5"
    )


def main() -> None:
    retinaface = model("retinaface_mbv2_quant_160.tflite")
    with server() as client:
        loop = against_a_bare_loop(client, model("add_trivial.tflite"), 100_000, "at most 1.25")
        against_a_bare_loop(client, retinaface, 300, "none")
        job = against_litert_benchmark(client, retinaface)
    sys.exit(loop > 1.25 or job > 0.5)


if __name__ == "__main__":
    main()
