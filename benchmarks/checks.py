"""What the default check of outputs costs, and whether it fails a sound model: python -m benchmarks.checks [PART…]"""

import sys
import time
from collections import Counter
from typing import Any

from benchd import Client, CompareResult, LatencyResult, Report
from benchmarks.harness import MODELS, model, print_ratio, server

ROUNDS = 7
TIMED = (
    "tiny_kws_int8.tflite",
    "retinaface_mbv2_quant_160.tflite",
    "ssd_mobilenet_v1_uint8_postprocess.tflite",
    "deeplabv3_mnv2_dm05_uint8.tflite",
    "squeezenet_light.onnx",
)


def timed(client: Client, job: dict[str, Any]) -> tuple[float, Report]:
    began = time.perf_counter()
    report = client.run(job)
    assert report.result, report.reason()
    return time.perf_counter() - began, report


def cost(client: Client, what: str, checked: dict[str, Any], unchecked: dict[str, Any]) -> None:
    """The measuring varies far more than the check costs. So both sides of a ratio get the checked job's measuring."""
    whole_s, rest_s = [], []
    for at in range(ROUNDS):
        total_s, outside_s = {}, {}
        for check in (True, False)[:: -1 if at % 2 else 1]:
            total_s[check], report = timed(client, checked if check else unchecked)
            result = report.result
            assert isinstance(result, CompareResult | LatencyResult)
            measured_s = (
                sum(result.iteration_ms or []) / 1000
                if isinstance(result, LatencyResult)
                else result.measured_s
            )
            outside_s[check] = total_s[check] - measured_s
        whole_s.append(total_s[True])
        rest_s.append(total_s[True] - outside_s[True] + outside_s[False])
    print_ratio(what, "s", whole_s, rest_s, "with no check", "at most 1.1")


def lone_jobs(client: Client) -> None:
    for name in TIMED:
        cost(client, f"{name}, a lone job", {"model": name}, {"model": name, "check": False})


def comparisons(client: Client) -> None:
    for name in TIMED:
        job = {"baseline": name, "candidate": name, "max_time_s": 10}
        unchecked = {"candidate": {"model": name, "check": False}, "max_time_s": 0.001}
        cost(client, f"{name}, a comparison", job, job | unchecked)


def false_failures(client: Client) -> None:
    """Each model against itself, and in TFLite also against itself without XNNPACK."""
    outcomes: Counter[str] = Counter()
    for path in sorted(MODELS.iterdir()):
        name = client.upload_model(path).name
        if client.run({"model": name, "iterations": 1, "check": False, "timeout_s": 20}).error:
            outcomes["does not run"] += 1
            continue
        for baseline in [{}, {"xnnpack": False}][: 2 if path.suffix == ".tflite" else 1]:
            job = {"baseline": {"model": name, **baseline}, "candidate": name, "max_time_s": 0.001}
            report = client.run(job)
            outcomes["fails" if report.passed is False else "does not fail"] += 1
            if isinstance(report.result, CompareResult) and (quality := report.result.candidate.quality):
                codes = sorted({each.code for each in report.warnings})
                print(name, baseline, quality.source, quality.cosine, quality.snr_db, *codes)
            else:
                print(name, baseline, report.reason())
    print(f"sound models: {dict(outcomes)}; target: none fails")


PARTS = {"lone": lone_jobs, "comparisons": comparisons, "failures": false_failures}


def main() -> None:
    with server() as client:
        for name in TIMED:
            client.upload_model(model(name))
        for part in sys.argv[1:] or PARTS:
            PARTS[part](client)


if __name__ == "__main__":
    main()
