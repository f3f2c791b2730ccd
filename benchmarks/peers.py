"""benchd beside a bare loop, `litert-benchmark` and MLPerf LoadGen: python -m benchmarks.peers

It needs the extra `proof`, and prints the figures for docs/performance.md.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import httpx

from benchmarks.harness import PROGRAMS, model, server

ROUNDS = 15
MODELS = {
    "A trivial ADD": ("add_trivial.tflite", 10_000),
    "Keyword spotting": ("tiny_kws_int8.tflite", 1000),
    "RetinaFace": ("retinaface_mbv2_quant_160.tflite", 100),
    "MobileNetV2": ("mobilenet_v2_224_uint8.tflite", 64),  # The fewest that LoadGen takes.
}
PEERS = "bare loop", "`litert-benchmark`", "LoadGen"
_FINEST_MS = 0.2
"""`litert-benchmark` rounds to 0.01 ms."""


class Timing(NamedTuple):
    p50_ms: float
    whole_s: float


def of_benchd(http: httpx.Client, path: Path, runs: int) -> tuple[Timing, list[int]]:
    """One POST that carries the model and waits for the report. With the CPUs that it measured on."""
    began = time.perf_counter()
    form = {
        "model": (path.name, path.read_bytes()),
        "job": ("job.json", json.dumps({"iterations": runs}).encode()),
    }
    result = http.post("/jobs?wait=60", files=form).json()["result"]
    return Timing(result["p50_ms"], time.perf_counter() - began), result["cpus"]


def of_peer(peer: str, path: Path, runs: int, cpus: list[int]) -> Timing:
    """A whole process, on the same CPUs."""
    with tempfile.NamedTemporaryFile() as results:
        loop = [sys.executable, "-m", "benchmarks.bare_loop", "loadgen" if peer == "LoadGen" else "p50"]
        command = [*loop, str(path), *map(str, (runs, *cpus))]
        if is_litert := "litert" in peer:
            command = ["taskset", "-c", ",".join(map(str, cpus)), str(PROGRAMS / "litert-benchmark")]
            command += [
                "--model",
                str(path),
                "--num_runs",
                str(runs),
                "--num_threads",
                "1",
                "--warmup_runs",
                "5",
            ]
            command += ["--result_json", results.name]
        began = time.perf_counter()
        said = subprocess.run(command, capture_output=True, check=True).stdout
        whole_s = time.perf_counter() - began
        return Timing(json.load(results)["latency"]["median_ms"] if is_litert else float(said), whole_s)


def ratio(ours: list[float], theirs: list[float]) -> str:
    low, middle, high = statistics.quantiles([a / b for a, b in zip(ours, theirs, strict=True)], n=4)
    return f"{middle:.2f} ({low:.2f} to {high:.2f})"


def rows(http: httpx.Client, name: str, path: Path, runs: int) -> list[list[str]]:
    """benchd runs just before each peer, as the machine's speed changes within seconds."""
    pairs: dict[str, list[tuple[Timing, Timing]]] = {peer: [] for peer in PEERS}
    of_benchd(http, path, runs)
    for _ in range(ROUNDS):
        for peer in PEERS:
            ours, cpus = of_benchd(http, path, runs)
            pairs[peer].append((ours, of_peer(peer, path, runs, cpus)))
    p50_ms, whole_s = map(
        statistics.median, zip(*(ours for each in pairs.values() for ours, _ in each), strict=True)
    )

    def cells(field: int) -> list[str]:
        return [
            "too coarse"
            if field == 0 and "litert" in peer and p50_ms < _FINEST_MS
            else ratio(*([pair[side][field] for pair in pairs[peer]] for side in range(2)))
            for peer in PEERS
        ]

    return [
        [name, f"p50: {p50_ms:.3g} ms", *cells(0)],
        ["", f"{runs:,} runs in all: {whole_s:.2f} s", *cells(1)],
    ]


def main() -> None:
    lines = [
        ["Model", "benchd", *(f"Over the {peer}" if "loop" in peer else f"Over {peer}" for peer in PEERS)],
        ["---"] * 5,
    ]
    with server() as client, httpx.Client(base_url=client.url, timeout=60, trust_env=False) as http:
        for name, (file, runs) in MODELS.items():
            lines += rows(http, name, model(file), runs)
    print("".join(f"| {' | '.join(line)} |\n" for line in lines))


if __name__ == "__main__":
    main()
