"""How much of an inference a profile accounts for, and what the recorder costs."""

import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from ai_edge_litert.interpreter import Interpreter

from benchd import Client, LatencyResult, Recorder
from benchmarks.harness import model, print_ratio, server

NETWORKS = (
    "mobilenet_v2_224_uint8",
    "retinaface_mbv2_quant_160",
    "deeplabv3_mnv2_dm05_uint8",
    "blazeface_short_fp16",
)
_PROFILES, _ROUNDS, _CALLS = 5, 41, 50_000


def accounted_for(client: Client, path: Path) -> bool:
    client.upload_model(path)
    sums, headlines, tied = [], [], []
    for _ in range(_PROFILES):
        report = client.run({"model": path.name, "profiling_level": "detailed"})
        profile = client.profile(report.id)
        assert isinstance(report.result, LatencyResult) and profile.inference_us and profile.tied_share  # noqa: PT018
        total_us = sum(each.mean for each in profile.operators)
        sums.append(total_us / profile.inference_us)
        headlines.append(total_us / 1000 / report.result.mean_ms)
        tied.append(profile.tied_share)
    print(
        f"{path.name}: operators over unprofiled runs {statistics.median(sums):.3f}"
        f" ({min(sums):.3f} to {max(sums):.3f}), over the report's mean {statistics.median(headlines):.3f};"
        f" tied, at least {min(tied):.3f}"
    )
    return abs(statistics.median(sums) - 1) <= 0.1 and min(tied) >= 0.95


def _mean_us(invoke: Callable[[], object]) -> float:
    """Of a whole loop, so that the recorder's writes count."""
    start = time.perf_counter()
    for _ in range(_CALLS):
        invoke()
    return (time.perf_counter() - start) / _CALLS * 1e6


def _timed_by_hand_us(invoke: Callable[[], object]) -> float:
    clock, samples = time.perf_counter_ns, []
    start = time.perf_counter()
    for _ in range(_CALLS):
        began = clock()
        invoke()
        samples.append(clock() - began)
    return (time.perf_counter() - start) / _CALLS * 1e6


def recorder_cost(level: str, target: str) -> float:
    interpreter = Interpreter(str(model("add_trivial.tflite")))
    interpreter.allocate_tensors()
    added, by_hand = [], []
    with tempfile.TemporaryDirectory() as folder, Recorder(f"{folder}/log", level) as recorder:
        wrapped = recorder.wrap(interpreter)
        for _ in range(_ROUNDS):
            added.append(_mean_us(wrapped.invoke) - _mean_us(interpreter.invoke))
            by_hand.append(_timed_by_hand_us(interpreter.invoke))
    return print_ratio(f"added to a call at {level}", "us", added, by_hand, "a bare timed invoke", target)


def main() -> None:
    cheap = recorder_cost("basic", "at most 3") <= 3
    recorder_cost("off", "0")
    with server() as client:
        whole = [accounted_for(client, model(f"{name}.tflite")) for name in NETWORKS]
    sys.exit(not (cheap and all(whole)))


if __name__ == "__main__":
    main()
