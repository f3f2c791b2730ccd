import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.errors import InvalidError
from app.measure import feeds
from app.models.tflite.builder import ModelBuilder
from app.runtimes.litert import adapter as litert
from app.runtimes.protocol import Load
from benchd import Fill, InputSpec
from benchd.catalog import Quantization, TensorInfo


def tensor(dtype, scales=None, zero_points=(0,), shape=(2, 3)):
    quantization = scales and Quantization(scales=scales, zero_points=zero_points, axis=len(shape) - 1)
    return TensorInfo(
        name="x",
        signature_name=None,
        shape=shape,
        shape_signature=shape,
        dtype=dtype,
        quantization=quantization,
    )


def fed(info, fill=Fill.ZEROS, **spec):
    return feeds.synthesise(info, info.shape, InputSpec(**spec), fill, np.random.default_rng(0))


@pytest.mark.parametrize(
    ("info", "fill", "stored"),
    [
        (tensor("uint8", [1 / 128], [128]), Fill.ZEROS, 128),
        (tensor("uint8", [1 / 128], [128]), Fill.ONES, 255),
        (tensor("int8", [0.1], [-3]), Fill.ONES, 7),
        (tensor("int16", [0.4], [0]), Fill.ONES, 3),
        (tensor("int8", [0.5, 0.25, 0.1], [0, 1, 2]), Fill.ONES, [2, 5, 12]),
        (tensor("float16"), Fill.ONES, 1),
        (tensor("bool"), Fill.ONES, True),
    ],
)
def test_a_fill_is_the_real_value_quantised_once(info, fill, stored):
    values = fed(info, fill)
    assert (values.dtype.name, values.shape) == (info.dtype, (2, 3))
    assert (values == stored).all()


def test_quantising_agrees_with_the_runtimes_own_operator(tmp_path):
    info, real = tensor("int8", [0.037], [-11], [4000]), np.random.default_rng(0).uniform(-6, 6, 4000)
    model = ModelBuilder()
    graph = model.graph()
    x, y = graph.input("x", [4000]), graph.tensor("y", [4000], "int8", info.quantization)
    graph.operator("QUANTIZE", [x], [y])
    graph.finish([y])
    (tmp_path / "m").write_bytes(model.build())
    session = litert.load(Load(tmp_path / "m"))
    session.write(0, real.astype(np.float32))
    session.invoke()
    assert (session.read(0) == feeds.from_array(real, info)).all()


@pytest.mark.parametrize("info", [tensor("int8", [0.02], [5], [200_000]), tensor("uint8", shape=[200_000])])
def test_a_random_fill_spans_what_an_eight_bit_tensor_holds(info):
    assert len(np.unique(fed(info, Fill.RANDOM))) == 256


@given(st.sampled_from(["int8", "int32", "int64", "float32"]), st.integers(-100, 100), st.integers(0, 20))
def test_a_range_holds_its_values(dtype, low, width):
    values = fed(tensor(dtype, shape=[50]), range=(low, low + width))
    assert low <= values.min() <= values.max() <= low + width


def test_an_array_of_the_tensors_own_type_is_not_quantised_again():
    assert feeds.from_array(np.array([[7]], np.int8), tensor("int8", [0.1], [3])).tolist() == [[7]]


def test_an_integer_that_would_wrap_around_is_refused():
    with pytest.raises(InvalidError, match="0 to 255"):
        feeds.check_array(np.array([256]), tensor("uint8"))
