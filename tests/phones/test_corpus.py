"""The public models give the same outputs in the worker as on this machine, or the cause why they cannot run."""

from dataclasses import replace

import numpy as np
import pytest

from app import models, runtimes
from app.errors import RunError
from app.integrity import sha256_of
from app.measure.inputs import ModelInputs
from app.measure.profiling.load_spec import LoadSpec
from app.messages import LocalFile
from app.targets.evaluator import outputs_of
from app.targets.remote.worker.workers import RemoteWorkers
from benchd import parse_job
from tests.support.programs import CORPUS

pytestmark = [pytest.mark.corpus, pytest.mark.slow]
REFUSED = {
    "dtln_lstm_int8_stateful.tflite": "variable tensors",
    "dynamic_shapes_internal.tflite": "decided while it runs",
    "embedding_lookup.tflite": "cannot load",
    "flex_add.tflite": "Flex",
    "mobilenet_v1_025_128_edgetpu.tflite": "edgetpu-custom-op",
    "string_gather.tflite": "holds strings",
}
CRASHES_XNNPACK = {"dynamic_shapes_internal.tflite"}
"""Under LiteRT's C interface, XNNPACK writes a grown output past its buffer, so the refusal may never come."""
FIELDS = {
    "silero_vad.onnx": {"inputs": {"input": {"shape": [1, 576]}, "sr": {"value": 16000}}},
    "while_nested.tflite": {"fill": "ones"},
}


@pytest.fixture(scope="module")
def workers(ssh_board, tmp_path_factory):
    with RemoteWorkers(ssh_board.remote_setup(tmp_path_factory.mktemp("corpus")), None, {}) as workers:
        yield workers


@pytest.mark.parametrize("path", sorted(CORPUS.glob("models/*")), ids=lambda path: path.name)
def test_outputs_equal_this_machines(workers, path):
    facts = models.recognised(models.read_head(path)).reader().facts(path)
    file = LocalFile(path.name, sha256_of(path), path, facts)
    job = parse_job({"model": "m", "fill": "random", **FIELDS.get(path.name, {})})
    inputs = ModelInputs.of(job, {"m": file}).read_files()
    spec = LoadSpec(runtimes.runtime_for(facts.format, None), inputs.request(), [inputs], frozenset())

    def outputs(adapter):
        request = replace(spec.request, default_delegate=path.name not in CRASHES_XNNPACK)
        return outputs_of(adapter.load(request), inputs.arrays(), spec)

    with workers.start(None, "running") as process:
        if path.name in REFUSED:
            with pytest.raises(RunError, match=REFUSED[path.name]):
                outputs(process.adapter(spec.runtime))
            return
        there = outputs(process.adapter(spec.runtime))
    for remote, local in zip(there, outputs(spec.adapter), strict=True):
        np.testing.assert_array_equal(remote, local, strict=True)
