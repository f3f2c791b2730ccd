"""`adaptive` against Band's six, in real runs: python -m benchmarks.adaptive [tuning]"""

import itertools
import statistics
import sys
from collections import defaultdict
from typing import Any

from benchd import Client, ScenarioResult
from benchd.scenario import Scheduler
from benchmarks.harness import scenario, server
from benchmarks.mixes import (
    BLAZEFACE,
    DEEPLAB,
    MOBILENET_V1,
    MOBILENET_V2,
    RETINAFACE,
    SSD,
    Part,
    fixed_to,
    latencies_ms,
    periodic,
)
from benchmarks.schedulers import SIX

ROUNDS, SECONDS, LIGHT = 3, 2, 0.4
# Each with its overload. The scheduler's constants were chosen on the first set alone.
TUNING = {
    "T1": (1.5, [Part(MOBILENET_V1, 0.3, 2, 6), Part(SSD, 0.7, 1, 4)]),
    "T2": (2.5, [Part(BLAZEFACE, 0.2, 1, 10), Part(MOBILENET_V2, 0.4, 1, 3), Part(DEEPLAB, 0.4, 1, 4)]),
    "T3": (1.3, [Part(RETINAFACE, 0.6, 2, 4), Part(SSD, 0.2, 1, 2), Part(DEEPLAB, 0.2, 1, 5)]),
}
REPORTED = {
    "A": (1.6, [Part(RETINAFACE, 0.4, 3, 6), Part(MOBILENET_V2, 0.3, 1, 4), Part(DEEPLAB, 0.3, 1, 3)]),
    "B": (2.0, [Part(BLAZEFACE, 0.25, 2, 8), Part(RETINAFACE, 0.25, 1, 5), Part(SSD, 0.25, 1, 3),
                Part(DEEPLAB, 0.25, 1, 2.5)]),
    "C": (1.4, [Part(MOBILENET_V1, 0.5, 4, 8), Part(MOBILENET_V2, 0.2, 2, 4), Part(SSD, 0.3, 1, 3)]),
}  # fmt: skip


def met(result: ScenarioResult) -> float:
    return result.slo_satisfaction or 0


def best_placed(client: Client, config: dict[str, Any]) -> dict[str, Any]:
    """`fixed_worker` gets the placement that simulates best, of all that there are."""
    scenario(client, **config, schedulers=[Scheduler.ROUND_ROBIN])
    placements = itertools.product([0], *[[0, 1]] * (len(config["models"]) - 1))
    return max(
        (fixed_to(config, workers) for workers in placements),
        key=lambda placed: met(
            scenario(client, **placed, schedulers=[Scheduler.FIXED_WORKER], simulate=True)
        ),
    )


def contest(client: Client, name: str, load: float, mix: list[Part]) -> float:
    times_ms = latencies_ms(client, (part.graph for part in mix))
    config = best_placed(client, periodic(mix, load, times_ms, running_time_ms=1000 * SECONDS))
    entrants, results = [*SIX, Scheduler.ADAPTIVE], defaultdict(list)
    for turn in range(ROUNDS):
        for scheduler in entrants[2 * turn :] + entrants[: 2 * turn]:
            results[scheduler].append(scenario(client, **config, schedulers=[scheduler]))
    shares = {scheduler: statistics.median(map(met, each)) for scheduler, each in results.items()}
    ratio = shares[Scheduler.ADAPTIVE] / max(shares[each] for each in SIX)
    print(
        f"{name} at {load:.0%} load ({', '.join(f'{t:.1f}' for t in times_ms.values())} ms): ratio {ratio:.3f}"
    )
    for scheduler in sorted(shares, key=lambda each: -shares[each]):
        rates = (
            statistics.median(r.models[at].slo_satisfaction or 0 for r in results[scheduler])
            for at in range(len(mix))
        )
        print(
            f"  {scheduler}: {shares[scheduler]:.1%} ({', '.join(f'{rate:.0%}' for rate in rates)})",
            flush=True,
        )
    return ratio


def main() -> None:
    workloads = TUNING if sys.argv[1:] == ["tuning"] else REPORTED
    with server() as client:
        over = [contest(client, name, load, mix) for name, (load, mix) in workloads.items()]
        light = [contest(client, name, LIGHT, mix) for name, (_, mix) in workloads.items()]
    print(f"overloaded: geometric mean {statistics.geometric_mean(over):.3f}; target: at least 1.15")
    print(f"light: the least is {min(light):.3f}; target: at least 0.98")


if __name__ == "__main__":
    main()
