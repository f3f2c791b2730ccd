"""Whether `locate` names a chain's spoilt layer, and none of a sound one: python -m benchmarks.locating [SEED]"""

import logging
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchd import Client, LatencyResult
from benchmarks.harness import server
from tests.support import twins

CHAINS = 20
MODES = {"tflite": ("int8", "int8", "dynamic_range"), "onnx": ("qdq", "qoperator", "dynamic")}
"""The chains take them in turns."""


def located(client: Client, model: bytes, reference: bytes, format: str) -> int | str | None:
    """The operator's index, or why the search failed."""
    with tempfile.TemporaryDirectory() as folder:
        for name, content in (("model", model), ("reference", reference)):
            (path := Path(folder, f"{name}.{format}")).write_bytes(content)
            client.upload_model(path)
    check = {"reference": f"reference.{format}", "locate": True}
    report = client.run({"model": f"model.{format}", "iterations": 1, "check": check})
    assert isinstance(report.result, LatencyResult), report.reason()
    quality = report.result.quality
    assert quality
    assert quality.identical is False, "the outputs were not compared, so nothing was searched"
    if quality.first_divergence:
        return quality.first_divergence.index
    return next((each.message for each in report.warnings if each.code == "not_located"), None)


def right_answers(client: Client, format: str, random: np.random.Generator, *, spoils: bool) -> int:
    right = 0
    for at in range(CHAINS):
        mode, layers = MODES[format][at % len(MODES[format])], twins.chain(int(random.integers(2**32)))
        reference, model = twins.twins(layers, mode)
        fault, expected = "sound", None
        if spoils:
            fault = str(random.choice(twins.faults(mode)))
            model, expected = twins.spoilt(model, mode, int(random.integers(len(layers))), fault)
        if (found := located(client, model, reference, format)) == expected:
            right += 1
        else:
            print(f"{format} chain {at} ({mode}, {fault}): expected {expected}, got {found}")
    return right


def main() -> None:
    logging.disable(logging.WARNING)  # ONNX Runtime's quantiser gives advice on every model.
    random = np.random.default_rng(int(sys.argv[1]) if sys.argv[1:] else 7301)
    with server() as client:
        for format in MODES:
            spoilt, sound = (right_answers(client, format, random, spoils=each) for each in (True, False))
            print(f"{format}: the spoilt layer is named in {spoilt} of {CHAINS} chains; target: 19 or more")
            print(f"{format}: no operator departs in {sound} of {CHAINS} sound chains; target: all")


if __name__ == "__main__":
    main()
