import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.measure.quality.figures import Differences, is_broken
from tests.support import classifiers
from tests.support.programs import CORPUS

NAN, INF = float("nan"), float("inf")


def by_numpy(actual, expected):
    x, r = np.ravel(actual), np.ravel(expected)
    return {
        "cosine": x @ r / np.linalg.norm(x) / np.linalg.norm(r),
        "snr_db": 10 * np.log10(np.sum(r**2) / np.sum((r - x) ** 2)),
        "max_abs_error": np.abs(r - x).max(),
    }


def figures(*pairs):
    differences = Differences()
    for actual, expected in pairs:
        differences.add(np.array(actual, float), np.array(expected, float))
    return differences.figures()


@given(st.integers(0, 2**32), st.integers(1, 6), st.floats(1e-6, 10))
def test_sums_over_samples_equal_the_figures_of_the_joined_vectors(seed, count, noise):
    random = np.random.default_rng(seed)
    expected = random.normal(size=(count, 9)) * random.uniform(0.01, 100, (count, 1))
    actual = expected + noise * random.normal(size=expected.shape)
    assert figures(*zip(actual, expected, strict=True)) == pytest.approx(
        {"identical": False, **by_numpy(actual, expected)}
    )


@pytest.mark.parametrize("values", [[0, 0], [1, -INF], [NAN, 2], []])
def test_equal_outputs_are_identical_whatever_they_hold(values):
    assert figures((values, values)) == {"identical": True, "cosine": 1, "max_abs_error": 0}


def test_zeros_do_not_agree_with_an_answer():
    assert figures(([0, 0], [1, 2])) == {"identical": False, "cosine": 0, "snr_db": 0, "max_abs_error": 2}
    assert figures(([1, 2], [0, 0])) == {"identical": False, "cosine": 0, "snr_db": None, "max_abs_error": 2}


def test_one_nan_in_one_sample_leaves_no_figure_that_could_meet_a_budget():
    assert figures(([1, 2], [1, 2]), ([1, NAN], [1, 2]), ([1, 2], [1, 2])) == {"identical": False}


@pytest.mark.parametrize(
    ("actual", "expected", "broken"),
    [
        ([NAN, 1], [1, 1], True),
        ([INF, 1], [1, 1], True),
        ([NAN, 1], [-INF, 1], True),
        ([NAN, 1], [1, NAN], True),
        ([-INF, 1], [-INF, 2], False),
        ([1, 1], [NAN, 1], False),
    ],
)
def test_an_output_is_broken_only_at_places_where_the_reference_is_not(actual, expected, broken):
    assert is_broken(np.array(actual, float), np.array(expected, float)) is broken


def test_every_figure_of_a_report_agrees_with_numpy(shop):
    inputs, labels = classifiers.labelled()
    actual, expected = (
        classifiers.outputs(each, inputs) for each in (classifiers.int8(), classifiers.tflite())
    )
    accuracy, reference_accuracy = (np.mean(each.argmax(axis=1) == labels) for each in (actual, expected))
    wanted = by_numpy(actual, expected) | {
        "top1_agreement": np.mean(actual.argmax(axis=1) == expected.argmax(axis=1)),
        "accuracy": accuracy,
        "reference_accuracy": reference_accuracy,
        "relative_accuracy": accuracy / reference_accuracy,
    }
    assert 0.5 < accuracy != reference_accuracy < 1
    check = {"reference": "float.tflite", "dataset": "val.npz"}
    quality = shop.result(model="int8.tflite", iterations=1, check=check)["quality"]
    for found in (quality, *quality["outputs"]):
        assert {name: found[name] for name in wanted} == pytest.approx(wanted, rel=1e-6)
    assert (quality["samples"], quality["source"], quality["reference"]) == (200, "dataset", "float.tflite")


@pytest.mark.corpus
def test_keyword_spotting_meets_the_minimum_of_mlperf_tiny(sqlite_server):
    sqlite_server.put("kws.tflite", (CORPUS / "models/tiny_kws_int8.tflite").read_bytes())
    sqlite_server.put("keywords.npz", (CORPUS / "keywords_1000.npz").read_bytes(), "files")
    report = sqlite_server.run(
        model="kws.tflite", iterations=1, check={"dataset": "keywords.npz"}, budgets={"accuracy": 0.9}
    )
    assert (report["result"]["quality"]["accuracy"], report["passed"]) == (0.902, True)
