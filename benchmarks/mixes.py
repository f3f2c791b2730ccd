"""Mixed workloads with SLOs, scaled to the machine's speed."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from benchd import Client, LatencyResult
from benchmarks.harness import model

BLAZEFACE = "blazeface_short_fp16.tflite"
DEEPLAB = "deeplabv3_mnv2_dm05_uint8.tflite"
MOBILENET_V1 = "mobilenet_v1_025_224_f32.tflite"
MOBILENET_V2 = "mobilenet_v2_224_uint8.tflite"
RETINAFACE = "retinaface_mbv2_quant_160.tflite"
SSD = "ssd_mobilenet_v1_uint8_postprocess.tflite"


class Part(NamedTuple):
    graph: str
    share: float
    """Of the load."""
    batch: int
    slo: float
    """In multiples of the model's own latency."""


def latencies_ms(client: Client, names: Iterable[str]) -> dict[str, float]:
    """Uploads the models too."""
    found = {}
    for name in dict.fromkeys(names):
        result = client.run({"model": client.upload_model(model(name)).name, "fill": "random"}).result
        assert isinstance(result, LatencyResult)
        found[name] = result.mean_ms
    return found


def periodic(mix: Iterable[Part], load: float, times_ms: Mapping[str, float], **keys: Any) -> dict[str, Any]:
    """`load` is the share of two CPU workers' time that the requests need."""
    models = [
        {
            "graph": part.graph,
            "batch_size": part.batch,
            "period_ms": part.batch * times_ms[part.graph] / (2 * load * part.share),
            "slo_us": 1000 * part.slo * times_ms[part.graph],
        }
        for part in mix
    ]
    workers = [{"device": "CPU"}] * 2
    return {
        "models": models,
        "execution_mode": "periodic",
        "workers": workers,
        "profile_num_runs": 10,
        **keys,
    }


def fixed_to(config: Mapping[str, Any], workers: Iterable[int]) -> dict[str, Any]:
    pairs = zip(config["models"], workers, strict=True)
    return {**config, "models": [entry | {"worker_id": worker} for entry, worker in pairs]}
