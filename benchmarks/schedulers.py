"""The six schedulers on one mixed workload with SLOs. It prints the table in docs/performance.md."""

import statistics
from typing import Any

from app.scheduling.schedulers import POLICIES
from benchd import LatencyResult, ScenarioResult
from benchd.scenario import Preparation, Scheduler
from benchmarks.harness import model, scenario, server

ROUNDS, SECONDS, LOAD = 5, 3, 0.8
"""LOAD is the share of the two workers' time that the requests need."""
# Each model's share of that load, its batch, its SLO in multiples of its own latency, and its fixed worker.
MIX = {
    "mobilenet_v2_224_uint8.tflite": (0.4, 1, 4, 0),
    "retinaface_mbv2_quant_160.tflite": (0.4, 3, 6, 1),
    "deeplabv3_mnv2_dm05_uint8.tflite": (0.2, 1, 3, 0),
}
SIX = [scheduler for scheduler in Scheduler if scheduler != Scheduler.FIXED_WORKER_GLOBAL_QUEUE]
Entrant = tuple[Scheduler, Preparation]
ENTRANTS = [(scheduler, Preparation.NO_FALLBACK_SUBGRAPH) for scheduler in SIX] + [
    (scheduler, Preparation.MERGE_UNIT_SUBGRAPH) for scheduler in SIX if POLICIES[scheduler].splits
]


def config(latencies_ms: dict[str, float], scheduler: Scheduler, preparation: Preparation) -> dict[str, Any]:
    models = [
        {
            "graph": name,
            "batch_size": batch,
            "period_ms": batch * latencies_ms[name] / (2 * LOAD * share),
            "slo_us": 1000 * slo * latencies_ms[name],
            "worker_id": worker,
        }
        for name, (share, batch, slo, worker) in MIX.items()
    ]
    return {
        "models": models,
        "schedulers": [scheduler],
        "subgraph_preparation_type": preparation,
        "execution_mode": "periodic",
        "running_time_ms": 1000 * SECONDS,
        "workers": [{"device": "CPU"}, {"device": "NPU", "emulate": {"unsupported_ops": ["ADD"]}}],
        "default_workers": False,
        "schedule_window_size": 10,
        "profile_num_runs": 10,
    }


def row(scheduler: Scheduler, preparation: Preparation, results: list[ScenarioResult]) -> str:
    overall = sorted(result.slo_satisfaction or 0 for result in results)
    each = (statistics.median(r.models[at].slo_satisfaction or 0 for r in results) for at in range(len(MIX)))
    dropped = statistics.median(
        sum(m.dropped for m in r.models) / sum(m.requests for m in r.models) for r in results
    )
    cells = [
        "Split" if preparation == Preparation.MERGE_UNIT_SUBGRAPH else "Whole",
        f"{statistics.median(overall):.0%} ({overall[0]:.0%} to {overall[-1]:.0%})",
        *(f"{x:.0%}" for x in each),
    ]
    pass_us = statistics.median(result.planner.pass_mean_us for result in results)
    return f"| `{scheduler}` | {' | '.join(cells)} | {dropped:.0%} | {pass_us:.0f} µs |"


def main() -> None:
    results: dict[Entrant, list[ScenarioResult]] = {entrant: [] for entrant in ENTRANTS}
    with server() as client:
        latencies_ms = {}
        for name in MIX:
            latency = client.run({"model": client.upload_model(model(name)).name, "fill": "random"}).result
            assert isinstance(latency, LatencyResult)
            latencies_ms[name] = latency.mean_ms
        for turn in range(ROUNDS):
            for entrant in ENTRANTS[2 * turn :] + ENTRANTS[: 2 * turn]:
                results[entrant].append(scenario(client, **config(latencies_ms, *entrant)))
    print(", ".join(f"{name}: {latency:.2f} ms" for name, latency in latencies_ms.items()))
    print(
        "| Scheduler | Models | SLOs met (range) | MobileNetV2 | RetinaFace | DeepLab | Dropped | A planning pass |"
    )
    print("|---|---|---|---|---|---|---|---|")
    for entrant in ENTRANTS:
        print(row(*entrant, results[entrant]))


if __name__ == "__main__":
    main()
