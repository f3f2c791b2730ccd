import pytest

from tests.support.programs import CORPUS

pytestmark = pytest.mark.corpus
NEEDS = {
    "flex_add.tflite": "FlexAddV2",
    "mobilenet_v1_025_128_edgetpu.tflite": "edgetpu-custom-op",
    "silero_vad.onnx": "'sr'",
    "while_nested.tflite": None,  # It never ends on zeros, and on random values only by luck.
}


@pytest.mark.parametrize("path", sorted(CORPUS.glob("models/*")), ids=lambda path: path.name)
@pytest.mark.slow
def test_a_public_model_runs_or_says_what_it_needs(sqlite_server, path):
    sqlite_server.put(path.name, path.read_bytes())
    for fill in ("zeros", "random") if NEEDS.get(path.name, True) else ("ones",):
        report = sqlite_server.run(model=path.name, fill=fill, warmup=0, iterations=1)
        assert NEEDS[path.name] in report["error"]["message"] if NEEDS.get(path.name) else report["passed"]


def test_the_inputs_that_the_message_names_make_it_run(sqlite_server):
    sqlite_server.put("vad.onnx", (CORPUS / "models" / "silero_vad.onnx").read_bytes())
    assert sqlite_server.run(
        model="vad.onnx", iterations=1, inputs={"input": {"shape": [1, 576]}, "sr": {"value": 16000}}
    )["passed"]
