"""What the default check of outputs costs, and whether it fails a sound model: python -m benchmarks.checks [PART…]"""

import sys
import time
from collections import Counter
from typing import Any

from benchd import Client, CompareResult, Report
from benchmarks.harness import MODELS, model, print_ratio, server

ROUNDS = 9
TIMED = (
    "tiny_kws_int8.tflite",
    "retinaface_mbv2_quant_160.tflite",
    "ssd_mobilenet_v1_uint8_postprocess.tflite",
    "deeplabv3_mnv2_dm05_uint8.tflite",
    "silero_vad.onnx",
)


def timed(client: Client, job: dict[str, Any]) -> tuple[float, Report]:
    began = time.perf_counter()
    report = client.run(job)
    assert report.result, report.reason()
    return time.perf_counter() - began, report


def lone_jobs(client: Client) -> None:
    for name in TIMED:
        times_s: dict[bool, list[float]] = {True: [], False: []}
        for at in range(ROUNDS):
            for check in sorted(times_s, reverse=bool(at % 2)):
                times_s[check].append(timed(client, {"model": name, "check": check})[0])
        print_ratio(f"{name}, a lone job", "s", times_s[True], times_s[False], "with no check", "at most 1.1")


def comparisons(client: Client) -> None:
    """The number of pairs varies, so each comparison is set against its own time without the check."""
    for name in TIMED:
        whole_s, rest_s = [], []
        for _ in range(ROUNDS):
            spent_s = {}
            for check in (True, False):
                job = {"baseline": name, "candidate": {"model": name, "check": check}, "max_time_s": 10}
                total_s, report = timed(client, job if check else job | {"max_time_s": 0.001})
                assert isinstance(report.result, CompareResult)
                spent_s[check] = total_s, total_s - report.result.measured_s
            whole_s.append(spent_s[True][0])
            rest_s.append(spent_s[True][0] - spent_s[True][1] + spent_s[False][1])
        print_ratio(f"{name}, a comparison", "s", whole_s, rest_s, "with no check", "at most 1.1")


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
