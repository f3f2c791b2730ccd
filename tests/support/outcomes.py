"""Real reports and suites with each sort of outcome, for the tests of what shows them."""

import functools
import uuid

from app.models.tflite.networks import conv_chain
from tests.support import awkward, models
from tests.support.scenarios import config

NASTY = "<script>alert(1)</script><img src=x> \"'&amp; \u00e9"


@functools.cache
def failed_in_part(server):
    """A report of each kind that can pass although a part of it failed."""
    server.put("strange.tflite", awkward.custom("Strange"))
    server.put("fragile.tflite", models.wears_out(6))
    both = ["add.tflite", "strange.tflite"]
    workload = [{"0": {"model": "fragile.tflite", "count": 4, "dependency": []}}]
    return {
        "sweep": server.run(name="half a sweep", sweep={"model": both}, iterations=2),
        "calibrate": server.run(kind="calibrate", models=both, threads=3),
        "scenario": server.run(**config("fragile.tflite", execution_mode="workload", workload=workload)),
    }


def submit_suite(server, document, **query):
    answer = server.http.post("/suites", json=document, params=query)
    assert answer.is_success, answer.text
    return answer.json()


@functools.cache
def gated_suite(server):
    """Its models: one unchanged, one with no baseline, one larger, and one changed with too few pairs to judge."""
    for layers, seed in ((1, 0), (1, 1), (4, 0)):
        server.put(f"gated_{layers}_{seed}.tflite", conv_chain(layers, seed=seed))
    document = {
        "name": f"{NASTY} {uuid.uuid4().hex[:6]}",
        "defaults": {"iterations": 2},
        "max_time_s": 0.001,
        "thresholds_pct": {"model_bytes": 5, "load_ms": 25},
        "models": [{"name": name, "model": "gated_1_0.tflite"} for name in ("same", "unclear", NASTY)],
    }
    submit_suite(server, document, tag="branch=gated", wait=60)
    document["models"][1]["model"] = "gated_1_1.tflite"
    document["models"][2]["model"] = "gated_4_0.tflite"
    document["models"].append({"name": "new", "model": "add.tflite"})
    query = {"baseline_latest": "branch=gated", "allow_missing_baseline": True, "tag": f"who={NASTY}"}
    return submit_suite(server, document, **query, wait=60)
