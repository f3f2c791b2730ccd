import numpy as np
import pytest

from app.measure.outputs import Tolerance, compare


@pytest.mark.parametrize(
    ("expected", "actual", "agrees"),
    [
        (np.int8([-128, 5]), np.int8([-128, 6]), False),
        (np.float32([100, 1]), np.float32([100, 1.001]), True),
        (np.float32([100, 1]), np.float32([100, 1.1]), False),
        (np.float32([np.nan, 1]), np.float32([np.nan, 1.00001]), True),
        (np.float32([2, 1]), np.float32([np.nan, 1]), False),
        (np.complex64([100, 0]), np.complex64([100, 0.006 + 0.006j]), True),
        (np.complex64([100, 0]), np.complex64([100, 0.009 + 0.009j]), False),
    ],
)
def test_integers_must_be_equal_and_floats_close(expected, actual, agrees):
    verdict = compare(expected, actual, Tolerance(of_largest=1e-4))
    assert verdict.agrees == agrees
    assert 0 < verdict.max_difference < np.inf


@pytest.mark.parametrize(
    ("expected", "actual", "agrees"),
    [
        (np.float32([100, 1]), np.float32([100.0005, 1]), True),
        (np.float32([100, 1]), np.float32([100, 1.0005]), False),
        (np.float32([np.inf]), np.float32([1]), False),
        (np.float32([1, 1]), np.float32([[1, 1]]), False),
        (np.float32([]), np.float32([]), True),
        (np.array([b"a"]), np.array([b"a"]), True),
        (np.array(["a"], object), np.array(["b"], object), False),
    ],
)
def test_a_relative_tolerance_is_each_values_own_and_shapes_and_strings_must_be_equal(
    expected, actual, agrees
):
    assert compare(expected, actual, Tolerance(relative=1e-5)).agrees == agrees
