"""Predictions against later runs, for models that the pool has not seen: python -m benchmarks.prediction"""

import statistics
import time
from typing import NamedTuple

from benchd import CalibrateResult, Client, LatencyResult, Prediction
from benchmarks.harness import model, server

MODELS = [
    "blazeface_short_fp16.tflite",
    "deeplabv3_mnv2_dm05_uint8.tflite",
    "dilated_conv_dynamic_hw.tflite",
    "magenta_style_transfer_int8.tflite",
    "mobilenet_v1_025_128_uint8.tflite",
    "mobilenet_v1_025_224_f32.tflite",
    "mobilenet_v2_035_96_embedder.tflite",
    "mobilenet_v2_224_uint8.tflite",
    "retinaface_mbv2_quant_160.tflite",
    "ssd_mobilenet_v1_uint8_postprocess.tflite",
    "tiny_kws_int8.tflite",
    "tiny_resnet8_f32.tflite",
    "tiny_vww_96_int8.tflite",
]
RUNS = 3


class Trial(NamedTuple):
    prediction: Prediction
    on_size_ms: float
    measured_ms: float


def calibrate(client: Client, names: list[str]) -> None:
    for name in MODELS:
        client.upload_model(model(name))
    report = client.run({"kind": "calibrate", "models": names})
    assert isinstance(report.result, CalibrateResult), report.reason()


def trial(client: Client, name: str) -> Trial:
    prediction = client.predict({"model": name})
    on_size_us = (
        client.cost_us(prediction.backend, each.type, "int" in each.dtype.partition("/")[0], each.bytes)
        for each in prediction.operators
    )
    results = [client.run({"model": name, "fill": "random"}).result for _ in range(RUNS)]
    return Trial(
        prediction,
        sum(max(each, 0) for each in on_size_us) / 1000,
        statistics.median(each.p50_ms for each in results if isinstance(each, LatencyResult)),
    )


def summarise(what: str, trials: list[Trial]) -> None:
    print(f"{what}:")
    for prediction, on_size_ms, measured_ms in trials:
        print(
            f"  {prediction.model}: measured {measured_ms:.3f} ms, predicted {prediction.predicted_ms:.3f}"
            f" ({prediction.low_ms or 0:.3f} to {prediction.high_ms or float('inf'):.3f}), on size {on_size_ms:.3f},"
            f" coverage {prediction.coverage:.0%}"
        )
    errors = [abs(each.prediction.predicted_ms / each.measured_ms - 1) for each in trials]
    on_size = [abs(each.on_size_ms / each.measured_ms - 1) for each in trials]
    closed = [
        (low, each.measured_ms, high)
        for each in trials
        if (low := each.prediction.low_ms) and (high := each.prediction.high_ms)
    ]
    print(
        f"  median error {statistics.median(errors):.1%} (worst {max(errors):.0%}), on size alone"
        f" {statistics.median(on_size):.1%}; {sum(each <= 0.1 for each in errors)} of {len(trials)} within 10%;"
        f" {sum(low <= measured <= high for low, measured, high in closed)} of {len(closed)} closed intervals hold,"
        f" with ends a factor of {statistics.median(high / low for low, _, high in closed):.2f} apart",
        flush=True,
    )


def main() -> None:
    with server() as client:
        began = time.monotonic()
        calibrate(client, [])
        print(f"the grid takes {time.monotonic() - began:.0f} s")
        summarise("from the grid alone", [trial(client, name) for name in MODELS])
    trials = []
    for name in MODELS:
        with server() as client:
            calibrate(client, [other for other in MODELS if other != name])
            trials.append(trial(client, name))
    summarise("from the other models", trials)


if __name__ == "__main__":
    main()
