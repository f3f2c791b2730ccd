"""Each step against plain arithmetic, with no tip, with each alone, and with all."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image

from app.analysis.statistics import median_interval
from app.measure.pipeline.detection import suppress
from app.measure.pipeline.postprocess import top_k
from benchd.catalog import Quantization
from benchd.pipeline import Tip
from benchmarks.networks import detector, scaled
from tests.support.looping import job_and_inputs, loop_of, through

TIP_SETS = [(), *((tip,) for tip in Tip), tuple(Tip)]
BY_CHANNEL = Quantization(scales=[1, 0.1, 0.01], zero_points=[0] * 3, axis=1)


@pytest.fixture
def results(tmp_path):
    """Returns the result, which must be the same with every set of tips."""

    def run(content, pipeline, values=None, **fields):
        if values is not None:
            np.save(path := tmp_path / "x.npy", values)
            fields |= {"files": [path], "inputs": {"x": {"file": path.name}}}
        job, model_inputs = job_and_inputs(tmp_path / "m.tflite", content, pipeline=pipeline, **fields)
        first, *others = (loop_of(job, model_inputs, tips).observed_step(False) for tips in TIP_SETS)
        for other in others:
            for ours, theirs in zip(first, other, strict=True):
                np.testing.assert_array_equal(ours, theirs, strict=True)
        return first

    return run


@pytest.mark.parametrize("channels_first", [False, True])
@pytest.mark.parametrize(
    ("dtype", "scale", "zero_point", "mean", "std"),
    [
        ("float32", None, 0, [10, 20, 30], [2, 4, 8]),
        ("uint8", 1 / 128, 128, 128, 128),
        ("int8", 1 / 128, 0, 128, 128),
        ("int8", 0.3, 3, [120, 110, 100], [2, 4, 8]),
        ("int16", 1 / 1024, 0, 128, 8),
    ],
)
def test_a_picture_is_resized_normalised_and_quantised(
    results, tmp_path, channels_first, dtype, scale, zero_point, mean, std
):
    picture = Image.fromarray(np.random.default_rng(0).integers(256, size=(30, 50, 3), dtype=np.uint8))
    picture.save(path := tmp_path / "cat.png")
    expected = (np.asarray(picture.resize((20, 16), Image.Resampling.BILINEAR), np.float32) - mean) / std
    if scale:
        expected = np.clip(
            np.rint(expected.astype(np.float32) / np.float32(scale)) + zero_point,
            np.iinfo(dtype).min,
            np.iinfo(dtype).max,
        )
    expected = (expected.transpose(2, 0, 1) if channels_first else expected)[None]
    (found,) = results(
        through(expected.shape, dtype, scale and scaled(scale, zero_point)),
        {"preprocess": ["resize", {"op": "normalise", "mean": mean, "std": std}], "postprocess": []},
        files=[path],
        inputs={"x": {"file": path.name}},
    )
    np.testing.assert_allclose(found, expected, 1e-6)


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        ({"op": "constant", "value": -1.5}, [7] * 4),
        ({"op": "mask", "length": 3, "value": -2048, "keep": 0}, [10, 10, 10, -32768 + 28682]),
        ({"op": "quantize"}, [10, 12, 14, 16]),
    ],
)
def test_fills_and_values_are_real_numbers(results, step, expected):
    content, values = through([1, 4], "int16", scaled(0.5, 10)), np.array([[0.0, 1, 2, 3]])
    assert results(content, {"preprocess": step, "postprocess": []}, values)[0].tolist() == [expected]


def test_argmax_and_top_k_on_the_integers_keep_ties_and_real_scores(results):
    content, values = (
        through([1, 6], "uint8", scaled(0.5, 10)),
        np.array([[0, 200, 30, 200, 255, 30]], np.uint8),
    )
    assert results(content, {"postprocess": "argmax"}, values)[0].tolist() == [4]
    indices, scores = results(content, {"postprocess": {"op": "top-k", "k": 4}}, values)
    assert (indices.tolist(), scores.tolist()) == ([[4, 1, 3, 2]], [[122.5, 95, 95, 10]])


def test_under_per_channel_scales_the_argmax_is_that_of_the_real_values(results):
    values = np.array([[2, 10, 100]], np.int8)
    assert results(through([1, 3], "int8", BY_CHANNEL), {"postprocess": "argmax"}, values)[0].tolist() == [0]


def test_softmax_and_a_map_of_classes_follow_their_axis(results):
    values = np.random.default_rng(0).integers(-128, 128, (1, 5, 16, 16), np.int8)
    content, powers = through(values.shape, "int8", scaled(0.05)), np.exp(values * 0.05)
    assert (results(content, {"preprocess": []}, values)[0] == values.argmax(1)).all()
    (shares,) = results(content, {"postprocess": {"op": "softmax", "axis": 1}}, values)
    np.testing.assert_allclose(shares, powers / powers.sum(1, keepdims=True), 1e-4)


@given(arrays(st.sampled_from(["uint8", "int16"]), array_shapes(max_dims=3)), st.integers(1, 4), st.data())
def test_top_k_is_the_head_of_a_stable_sort(values, k, data):
    axis = data.draw(st.integers(-values.ndim, values.ndim - 1))
    expected = np.take(
        np.argsort(-values.astype(int), axis, "stable"), range(min(k, values.shape[axis])), axis
    )
    for each in (values, values.astype(np.float32)):
        np.testing.assert_array_equal(top_k(each, k, axis), expected, strict=True)


def test_a_box_passes_the_threshold_and_suppresses_its_like(results):
    # Centre, size, objectness and two classes, in hundredths.
    boxes = [[50, 50, 20, 20, 90, 100, 0], [51, 50, 20, 20, 80, 100, 0], [51, 50, 20, 20, 70, 0, 100]]
    boxes += [[10, 10, 4, 4, 25, 100, 0], [20, 20, 4, 4, 26, 100, 0]]
    found = results(
        through([1, 5, 7], "uint8", scaled(0.01)), {"postprocess": "detect"}, np.array([boxes], np.uint8)
    )
    expected = [
        [0.4, 0.4, 0.6, 0.6, 0.9, 0],
        [0.41, 0.4, 0.61, 0.6, 0.7, 1],
        [0.18, 0.18, 0.22, 0.22, 0.26, 0],
    ]
    np.testing.assert_allclose(found[-1], expected, 1e-5)
    assert suppress([np.empty((0, 6))], 0.5).shape == (0, 6)


@pytest.mark.parametrize("shape", [[1, 80, 300], [1, 49, 40, 1]])
def test_a_spectrogram_is_not_taken_for_a_picture(results, shape):
    assert (results(through(shape), {"postprocess": []}, fill="ones")[0] == 1).all()


def test_three_grids_are_found_to_be_heads(results):
    *heads, kept = results(detector(256), {"preprocess": {"op": "resize", "frame": [256, 256]}})
    assert len(heads) == 3
    assert 0 < len(kept) <= sum(map(len, heads)) < 0.5 * 3 * (32**2 + 16**2 + 8**2)


def test_the_interval_of_a_median_follows_the_sign_tests_table():
    assert [median_interval(np.arange(1.0, count + 1)) for count in (5, 6, 20, 100)] == [
        None,
        (1, 6),
        (6, 15),
        (40, 61),
    ]
