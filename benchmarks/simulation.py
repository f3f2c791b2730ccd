"""Simulations against real runs made after them: python -m benchmarks.simulation"""

import statistics
import time
from typing import Any

from benchd import ScenarioResult
from benchd.scenario import Scheduler
from benchmarks.harness import scenario, server
from benchmarks.mixes import DEEPLAB, MOBILENET_V2, RETINAFACE, Part, latencies_ms, periodic

ROUNDS = 7
MIX = [Part(RETINAFACE, 0.4, 3, 6), Part(MOBILENET_V2, 0.4, 1, 4), Part(DEEPLAB, 0.2, 1, 3)]


def scenarios(times_ms: dict[str, float]) -> dict[str, tuple[dict[str, Any], Scheduler, Scheduler]]:
    """Each with the scheduler that is simulated, and the other one whose run gives the profiles."""
    stream = {
        "models": [{"graph": RETINAFACE, "batch_size": 6}, {"graph": MOBILENET_V2, "batch_size": 2}],
        "execution_mode": "stream",
        "workers": [{"device": "CPU"}] * 2,
        "profile_num_runs": 10,
    }
    npu = {"device": "NPU", "emulate": {"unsupported_ops": ["AVERAGE_POOL_2D", "SOFTMAX"]}}
    split = stream | {"workers": [{"device": "CPU"}, npu], "minimum_subgraph_size": 1}
    return {
        "a stream": (stream, Scheduler.ROUND_ROBIN, Scheduler.SHORTEST_EXPECTED_LATENCY),
        "overload with SLOs": (periodic(MIX, 1.3, times_ms), Scheduler.ADAPTIVE, Scheduler.ROUND_ROBIN),
        "a split stream": (split, Scheduler.HEFT, Scheduler.LEAST_SLACK_TIME_FIRST),
    }


def ratios(simulated: ScenarioResult, real: ScenarioResult) -> list[float]:
    pairs = zip(simulated.models, real.models, strict=True)
    return [
        simulated.throughput_requests_per_s / real.throughput_requests_per_s,
        *((ours.latency.p50_ms or 0) / (theirs.latency.p50_ms or float("nan")) for ours, theirs in pairs),
    ]


def main() -> None:
    with server() as client:
        times_ms = latencies_ms(client, (part.graph for part in MIX))
        for name, (config, scheduler, other) in scenarios(times_ms).items():
            rounds = []
            for _ in range(ROUNDS):
                scenario(client, **config, schedulers=[other], running_time_ms=2000)
                simulated, real = (
                    scenario(
                        client, **config, schedulers=[scheduler], running_time_ms=3000, simulate=simulate
                    )
                    for simulate in (True, False)
                )
                rounds.append(ratios(simulated, real))
            began = time.monotonic()
            minute = scenario(client, **config, schedulers=[scheduler], running_time_ms=60_000, simulate=True)
            taken_s, requests = time.monotonic() - began, sum(each.requests for each in minute.models)
            print(f"{name}: 60 s with {requests:,} requests take {taken_s:.1f} s from POST to report")
            labels = ["throughput", *(f"p50 of {each.graph}" for each in real.models)]
            for label, found in zip(labels, zip(*rounds, strict=True), strict=True):
                print(
                    f"  {label}, simulated over real: {statistics.median(found):.2f} ({min(found):.2f} to"
                    f" {max(found):.2f}); {sum(abs(each - 1) <= 0.15 for each in found)} of {ROUNDS} within 15%",
                    flush=True,
                )


if __name__ == "__main__":
    main()
