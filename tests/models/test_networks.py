import numpy as np

from app.measure import feeds
from app.models.tflite import facts as tflite_facts
from app.models.tflite import networks
from app.runtimes.litert import adapter as litert
from app.runtimes.protocol import Load


def outputs(path, content, seed):
    path.write_bytes(content)
    (image,), session = tflite_facts.facts(path).inputs, litert.load(Load(path))
    session.write(0, feeds.from_array(np.random.default_rng(seed).uniform(-1, 1, image.shape), image))
    session.invoke()
    return session.read(0).ravel()


def test_a_seed_fixes_the_weights():
    assert networks.conv_chain(2, seed=1) == networks.conv_chain(2, seed=1) != networks.conv_chain(2, seed=2)


def test_the_int8_network_computes_what_the_float_one_does(tmp_path):
    real = outputs(tmp_path / "float", networks.mobilenet(), 0)
    quantised = (outputs(tmp_path / "int8", networks.mobilenet(int8=True), 0).astype(float) + 128) / 256
    assert real.max() > 3 * real.mean()
    assert np.corrcoef(real, quantised)[0, 1] > 0.95


def test_a_long_chain_keeps_its_signal(tmp_path):
    values = outputs(tmp_path / "chain", networks.conv_chain(100), 0)
    assert [(op.type, op.count) for op in tflite_facts.facts(tmp_path / "chain").operators] == [
        ("CONV_2D", 100)
    ]
    assert values.std() > 0.01
