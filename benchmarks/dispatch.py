"""What scheduling costs: two workers on frames of 16 requests, against two bare loops side by side."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from app.models.tflite.networks import conv_chain
from benchd import Client
from benchmarks.harness import model, print_ratio, scenario, server

ROUNDS, SECONDS = 25, 2.0
SCHEDULERS = "round_robin", "heterogeneous_earliest_finish_time"
CPUS = sorted(os.sched_getaffinity(0))[-2:]


def two_bare_loops(path: Path) -> float:
    """Each has a CPU to itself, and copies no input or output."""
    command = [sys.executable, "-m", "benchmarks.bare_loop", "rate", str(path), str(SECONDS)]
    pipe = subprocess.PIPE
    loops = [subprocess.Popen([*command, str(cpu)], stdin=pipe, stdout=pipe, stderr=pipe) for cpu in CPUS]
    for loop in loops:
        assert loop.stdout
        loop.stdout.readline()
    for loop in loops:
        assert loop.stdin
        os.write(loop.stdin.fileno(), b"\n")
    return sum(float(loop.communicate()[0]) for loop in loops)


def two_workers(client: Client, path: Path, scheduler: str) -> float:
    return scenario(
        client,
        models=[{"graph": path.name, "batch_size": 16}],
        workers=[{"device": "CPU"}] * 2,
        cpu_masks=CPUS,
        default_workers=False,
        schedulers=[scheduler],
        execution_mode="stream",
        running_time_ms=SECONDS * 1000,
        profile_num_runs=5,
    ).throughput_requests_per_s


def compare(client: Client, path: Path, rounds: int, target: str) -> list[float]:
    """In each round the bare loops run between the two schedulers, which swap places."""
    client.upload_model(path)
    ours: dict[str, list[float]] = {scheduler: [] for scheduler in SCHEDULERS}
    theirs = []
    for turn in range(rounds):
        first, second = SCHEDULERS[:: 1 if turn % 2 else -1]
        ours[first].append(two_workers(client, path, first))
        theirs.append(two_bare_loops(path))
        ours[second].append(two_workers(client, path, second))
    return [
        print_ratio(f"{path.name}, {name}", "/s", ours[name], theirs, "bare loops", target) for name in ours
    ]


def main() -> None:
    with server() as client, tempfile.TemporaryDirectory() as folder:
        ratios = compare(client, model("retinaface_mbv2_quant_160.tflite"), ROUNDS, "at least 0.90")
        (small := Path(folder) / "two_convolutions.tflite").write_bytes(conv_chain(2))
        compare(client, small, 5, "none")
    sys.exit(min(ratios) < 0.9)


if __name__ == "__main__":
    main()
