"""Predictions against later runs, for models that the pool has not seen: python -m benchmarks.prediction"""

import contextlib
import sqlite3
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from app.analysis.costs.calibration import Calibration
from app.analysis.costs.table import Points, lookup
from app.kinds.calibrate.run import table_updates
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
ROUNDS = 11
ROUND_MS = 300
"""How long a model is timed in one round."""


class Trial(NamedTuple):
    prediction: Prediction
    on_size_ms: float
    measured_ms: float


def calibrate(client: Client, names: list[str]) -> CalibrateResult:
    report = client.run({"kind": "calibrate", "models": names})
    assert isinstance(report.result, CalibrateResult), report.reason()
    return report.result


def later_runs(client: Client, calibrated: CalibrateResult) -> dict[str, list[float]]:
    """The models take turns, so that each meets the same moods of the machine."""
    p50s_ms = defaultdict(list)
    for _ in range(ROUNDS):
        for each in calibrated.calibrated:
            iterations = min(max(round(ROUND_MS / each.operators_ms), 1), 200)
            job = {"model": each.name, "fill": "random", "warmup": 1, "iterations": iterations}
            result = client.run(job).result
            assert isinstance(result, LatencyResult)
            p50s_ms[each.name].append(result.typical_ms)
    return p50s_ms


def trial(
    client: Client, folder: Path, name: str, measured_ms: float, counts: Callable[[Calibration], bool]
) -> Trial:
    """Asks a pool that has only the calibrations that count, and never the model's own."""
    own = client.upload_model(model(name)).sha256
    with contextlib.closing(sqlite3.connect(folder / "benchd.db")) as database, database:
        rows = database.execute("SELECT calibration FROM calibrations WHERE pool = 'local'")
        found = (Calibration.model_validate_json(text) for (text,) in rows)
        kept = [each for each in found if each.source != own and counts(each)]
        database.execute("INSERT OR IGNORE INTO pools (name) VALUES ('trial')")
        database.execute("DELETE FROM calibrations WHERE pool = 'trial'")
        database.executemany(
            "INSERT INTO calibrations (pool, backend, source, calibration, measured_at) SELECT 'trial', backend,"
            " source, calibration, measured_at FROM calibrations WHERE pool = 'local' AND source = ?",
            [(each.source,) for each in kept],
        )
    prediction = client.predict({"model": name, "pool": "trial"})
    table: dict[tuple[str, bool], Points] = defaultdict(dict)
    for entry in table_updates(prediction.backend, kept):
        table[entry.operation, entry.quant][entry.size] = entry.time_us
    on_size_us = (
        lookup(table[each.type, each.dtype.partition("/")[0] in ("int8", "uint8", "int16")], each.bytes)
        for each in prediction.operators
    )
    return Trial(prediction, sum(max(each, 0) for each in on_size_us) / 1000, measured_ms)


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
    ratios = [each.prediction.predicted_ms / each.measured_ms for each in trials]
    own = (
        abs(ratio / statistics.median(ratios[:at] + ratios[at + 1 :]) - 1) for at, ratio in enumerate(ratios)
    )
    print(f"  common factor {statistics.median(ratios):.2f}; without it: {statistics.median(own):.1%}")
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


def judge(client: Client, folder: Path, p50s_ms: dict[str, list[float]]) -> None:
    halves = (statistics.median(each[::2]) / statistics.median(each[1::2]) for each in p50s_ms.values())
    print(f"odd against even rounds: {statistics.median(abs(each - 1) for each in halves):.1%} in the median")
    sources: dict[str, Callable[[Calibration], bool]] = {
        "the grid and the other models": lambda each: True,
        "the other models": lambda each: not each.is_generated,
        "the grid": lambda each: each.is_generated,
    }
    for what, counts in sources.items():
        trials = [trial(client, folder, name, statistics.median(p50s_ms[name]), counts) for name in MODELS]
        summarise(f"from {what}", trials)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, server(BENCHD_DATA_DIR=folder) as client:
        for name in MODELS:
            client.upload_model(model(name))
        began = time.monotonic()
        calibrate(client, [])
        print(f"the grid takes {time.monotonic() - began:.0f} s", flush=True)
        judge(client, Path(folder), later_runs(client, calibrate(client, MODELS)))


if __name__ == "__main__":
    main()
