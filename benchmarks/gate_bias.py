"""Whether the gate's `change_pct` is the true change: python -m benchmarks.gate_bias [chains] [stopping] [ROUNDS…]

The known pair is one model that repeats a convolution as often as its input says. Both sides have the same weights
and the same memory, so one more round costs what each of the others does. More ROUNDS make that a smaller slowdown.
"""

import random
import statistics
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import cast

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from app.analysis.sequential import MIN_PAIRS, Evidence, to_pct
from app.models.tflite.builder import ModelBuilder
from app.models.tflite.networks import conv_chain
from benchd import Client, CompareResult, Verdict
from benchmarks.harness import server

TRIALS, ROUNDS = 20, 200
COPIES, TURNS = 40, 40
_IMAGE = [1, 16, 16, 16]
Run = Callable[[], None]


def repeated_convolution() -> bytes:
    model = ModelBuilder()
    main, condition, body = graphs = model.graph(), model.graph(), model.graph()
    (rounds, image), (tested, _), (left, x) = (
        (each.input("rounds", [1], "int32"), each.input("image", _IMAGE)) for each in graphs
    )
    ends = [main.tensor("none_left", [1], "int32"), main.tensor("result", _IMAGE)]
    main.operator("WHILE", [rounds, image], ends, "WhileOptions", condSubgraphIndex=1, bodySubgraphIndex=2)
    main.finish(ends)
    going = condition.tensor("going", [1], "bool")
    condition.operator("GREATER", [tested, condition.constant("zero", np.zeros(1, np.int32))], [going])
    condition.finish([going])
    fewer, y = body.tensor("fewer", [1], "int32"), body.tensor("y", _IMAGE)
    body.operator("SUB", [left, body.constant("one", np.ones(1, np.int32))], [fewer], "SubOptions")
    weights = body.constant("weights", np.full((16, 3, 3, 16), 1 / 288, np.float32))
    bias = body.constant("bias", np.ones(16, np.float32))
    body.operator("CONV_2D", [x, weights, bias], [y], "Conv2DOptions", strideW=1, strideH=1)
    body.finish([fewer, y])
    return model.build()


def loaded(model: bytes, rounds: int | None = None) -> Run:
    interpreter = Interpreter(model_content=model, num_threads=1)
    interpreter.allocate_tensors()
    for each in interpreter.get_input_details():
        interpreter.tensor(each["index"])().fill(rounds if each["name"] == "rounds" else 0)
    return cast(Run, interpreter.invoke)


def bare_change(load_baseline: Callable[[], Run], load_candidate: Callable[[], Run]) -> tuple[float, float]:
    """Of a fixed number of copies in a bare loop: the mean logarithm of their ratio, and its 95% radius."""
    log_ratios = []
    for _ in range(COPIES):
        loads = random.sample(list(enumerate((load_baseline, load_candidate))), 2)
        sides, times_ns = [(at, load()) for at, load in loads], np.empty((2, TURNS))
        for turn in range(TURNS):
            for at, run in random.sample(sides, 2):
                run()
                began_ns = time.perf_counter_ns()
                run()
                times_ns[at, turn] = time.perf_counter_ns() - began_ns
        log_ratios.append(np.median(np.log(times_ns[1] / times_ns[0])))
    return statistics.mean(log_ratios), 2.02 * statistics.stdev(log_ratios) / COPIES**0.5


def share_of_a_round() -> float:
    """From twice the rounds, a difference so large that noise and bias are nothing beside it."""
    model = repeated_convolution()
    doubled, _ = bare_change(lambda: loaded(model, ROUNDS), lambda: loaded(model, 2 * ROUNDS))
    return to_pct(doubled) / 100 / ROUNDS


def chains() -> None:
    for length in (100, 200):
        short, long = conv_chain(length), conv_chain(length + 1)
        mean, radius = bare_change(partial(loaded, short), partial(loaded, long))
        print(
            f"chains of {length} and {length + 1}, bare: {to_pct(mean):+.2f}% ± {100 * radius:.2f}",
            flush=True,
        )


def known_pair(client: Client, name: str, rounds: int, true_pct: float) -> None:
    baseline, candidate = ({"model": name, "inputs": {"rounds": {"value": rounds + each}}} for each in (0, 1))
    job = {"baseline": baseline, "candidate": candidate | {"check": False}, "threshold_pct": true_pct / 2}
    results = []
    for _ in range(TRIALS):
        report = client.run(job)
        assert isinstance(report.result, CompareResult), report.reason()
        results.append(report.result)
    changes = [each.change_pct or 0 for each in results]
    intervals = [each.interval_pct for each in results if each.interval_pct]
    print(
        f"{rounds} and {rounds + 1} rounds, truly {true_pct:+.3f}%:"
        f" {dict(Counter(str(each.verdict) for each in results))};"
        f" change {statistics.median(changes):+.3f}% ({min(changes):+.2f} to {max(changes):+.2f});"
        f" {sum(low <= true_pct <= high for low, high in intervals)} of {len(intervals)} intervals hold the truth;"
        f" median time {statistics.median(each.measured_s for each in results):.1f} s",
        flush=True,
    )


def stopping() -> None:
    """Simulated: what stopping early adds to a true change of 0.5%, with normal noise and at most 150 pairs."""
    for noise_pct in (0.4, 1, 1.5):
        found = []
        for pairs in np.random.default_rng(0).normal(0.005, noise_pct / 100, (1000, 150)):
            so_far = (Evidence.of(pairs[:count]) for count in range(MIN_PAIRS, len(pairs)))
            found.append(next((each for each in so_far if each.is_clear(0.25)), Evidence.of(pairs)))
        caught = sum(each.verdict(0.25) == Verdict.REGRESSED for each in found)
        mean_pct = to_pct(statistics.mean(each.mean for each in found))
        print(f"pairs with {noise_pct}% of noise: mean change {mean_pct:+.3f}%; {caught} of 1000 regressed")


def main() -> None:
    parts = sys.argv[1:] or ["chains", "stopping", "200", "400", "1000"]
    for part in (chains, stopping):
        if part.__name__ in parts:
            part()
    if counts := [int(each) for each in parts if each.isdigit()]:
        overhead_in_rounds = 1 / share_of_a_round() - ROUNDS
        with server() as client, tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "repeated.tflite")).write_bytes(repeated_convolution())
            for each in counts:
                known_pair(client, client.upload_model(path).name, each, 100 / (each + overhead_in_rounds))


if __name__ == "__main__":
    main()
