import io
import pickle

import numpy as np
import pytest
from PIL import Image

from app.errors import InvalidError
from app.measure.inputs import ModelInputs
from app.messages import LocalFile
from benchd import parse_job
from benchd.catalog import ModelFacts, Quantization, TensorInfo
from tests.support import models
from tests.support.server import problem


def tensor(shape, dtype="float32", name="x", scale=None):
    return TensorInfo(
        name=name,
        signature_name=None,
        shape=[abs(extent) for extent in shape],
        shape_signature=shape,
        dtype=dtype,
        quantization=scale and Quantization(scales=[scale], zero_points=[0], axis=0),
    )


def npz(*numbered, **named):
    packed = io.BytesIO()
    np.savez_compressed(packed, *numbered, **named)
    return packed.getvalue()


def image(pixels, format="PNG", **options):
    packed = io.BytesIO()
    Image.fromarray(pixels).save(packed, format, **options)
    return packed.getvalue()


RED_THEN_BLUE = np.array([[[255, 0, 0], [0, 0, 255]]] * 4, np.uint8)


@pytest.fixture
def model_inputs(tmp_path):
    def make(tensors, content, name="f", **job):
        (tmp_path / "f").write_bytes(content)
        facts = ModelFacts(
            format="tflite", signatures=[], inputs=tensors, outputs=[], operators=[], warnings=[]
        )
        files = {"m": LocalFile("m", "", tmp_path, facts), "f": LocalFile(name, "", tmp_path / "f", None)}
        return ModelInputs.of(parse_job({"model": "m", **job}), files).read_files()

    return make


@pytest.fixture
def fed(model_inputs):
    return lambda info, content, name="f", **spec: model_inputs(
        [info], content, name, inputs={"x": {"file": "f", **spec}}
    ).values(0)


def test_raw_bytes_are_the_tensor_as_stored(fed):
    assert fed(tensor([1, 2], "int16", scale=0.5), b"\x01\x00\x00\x01").tolist() == [[1, 256]]
    assert fed(tensor([1, -1], "uint8"), b"BM\x03", shape=[1, 3]).tolist() == [[66, 77, 3]]


@pytest.mark.parametrize(
    "values", [np.arange(6, dtype=">f8").reshape(2, 3), np.asfortranarray(np.arange(6).reshape(2, 3))]
)
def test_byte_order_and_layout_do_not_matter(fed, values):
    for content in (models.npy(values), npz(values), npz(x=values, other=values + 1)):
        assert fed(tensor([2, 3]), content).tolist() == [[0, 1, 2], [3, 4, 5]]


def test_one_archive_feeds_several_inputs_and_the_job_overrides_it(model_inputs):
    tensors = [tensor([-1], name=name) for name in "abc"]
    made = model_inputs(
        tensors, npz(np.ones(2), b=np.ones(3), c=np.ones(4)), input_file="f", inputs={"c": {"value": 5}}
    )
    assert [made.values(at).tolist() for at in range(3)] == [[1, 1], [1, 1, 1], [5]]
    assert [(feed.source, feed.shape_from) for feed in made.feeds()] == [("array", "file")] * 2 + [
        ("value", "default")
    ]
    with pytest.raises(InvalidError, match=r"input_file: .*no input 'bb'; did you mean 'b'"):
        model_inputs(tensors, npz(bb=np.ones(3)), input_file="f")


@pytest.mark.parametrize(
    ("info", "spec", "red", "blue"),
    [
        (tensor([1, 4, 2, 3]), {}, [1, 0, 0], [0, 0, 1]),
        (tensor([1, 4, 2, 3]), {"pixel_range": [-1, 1]}, [1, -1, -1], [-1, -1, 1]),
        (tensor([2, 8, 2, 3], "uint8", scale=0.1), {}, [255, 0, 0], [0, 0, 255]),
        (tensor([4, 2, 3], "int8", scale=0.1), {}, [127, -128, -128], [-128, -128, 127]),
        (tensor([1, 4, 2, 3], "int8", scale=0.1), {"pixel_range": [-1, 1]}, [10, -10, -10], [-10, -10, 10]),
        (tensor([1, 4, 2, 1], "int32"), {}, [76], [29]),
    ],
)
def test_an_image_is_resized_and_scaled_for_its_tensor(fed, info, spec, red, blue):
    values = fed(info, image(RED_THEN_BLUE), **spec)
    assert (list(values.shape), values.dtype.name) == (info.shape, info.dtype)
    assert (values == [red, blue]).all()


def test_channels_may_come_first_and_a_dynamic_size_follows_the_image(fed):
    assert (
        fed(tensor([1, 3, -1, -1]), image(RED_THEN_BLUE))[0] * 255 == RED_THEN_BLUE.transpose(2, 0, 1)
    ).all()


def test_an_image_past_the_limit_of_pixels_is_refused_by_its_header(fed):
    small = image(RED_THEN_BLUE, "GIF")
    with pytest.raises(InvalidError, match="179560000 pixels"):
        fed(tensor([1, 4, 2, 3]), small[:6] + (13_400).to_bytes(2, "little") * 2 + small[10:])


def test_dynamic_channels_are_found_by_their_name_or_the_jobs_shape(fed):
    info = tensor([-1] * 4)
    assert fed(info, image(RED_THEN_BLUE), shape=[1, 3, 8, 6]).shape == (1, 3, 8, 6)
    named = info.model_copy(update={"dimension_names": ["batch_size", "num_channels", "height", "width"]})
    assert fed(named, image(RED_THEN_BLUE)).shape == (1, 3, 4, 2)


def test_values_that_a_quantised_tensor_clips_are_counted(model_inputs):
    made = model_inputs(
        [tensor([4], "uint8", scale=0.1)],
        models.npy(np.array([0, 25, 99, 200])),
        input_file=None,
        inputs={"x": {"file": "f"}},
    )
    assert "50.0% of its values lie outside" in made.feeds()[0].values


def test_a_photo_is_turned_upright_and_sixteen_bits_are_scaled(fed):
    exif = Image.Exif()
    exif[0x0112] = 6
    assert fed(tensor([1, -1, -1, 3]), image(RED_THEN_BLUE, "JPEG", exif=exif)).shape == (1, 2, 4, 3)
    assert (fed(tensor([1, 2, 2, 1], "uint8"), image(np.full((2, 2), 0x8000, np.uint16))) == 128).all()


class Bomb:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_nothing_is_unpickled(fed, tmp_path):
    bomb = np.array([Bomb(tmp_path / "ran")])
    for content in (models.npy(bomb), npz(x=bomb), pickle.dumps(bomb)):
        with pytest.raises(InvalidError, match=r"numpy\.save"):
            fed(tensor([1]), content)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("info", "content", "spec", "said"),
    [
        (tensor([1, 8]), bytes(31), {}, "needs 32 bytes, not 31"),
        (tensor([1, 8]), image(RED_THEN_BLUE), {}, "not a picture"),
        (tensor([1, 4, 2, 3]), image(RED_THEN_BLUE)[:50], {}, "image cannot be read"),
        (tensor([1, 8]), npz(a=np.ones(1), b=np.ones(1)), {}, "set `array`"),
        (tensor([1, 8]), npz(np.ones(8))[:-30], {}, "numpy.savez"),
        (tensor([1, 8]), models.npy(np.ones(8)), {}, "has 1 dimension,"),
        (tensor([8]), models.npy(np.ones(8)), {"pixel_range": [0, 1]}, "is for an image"),
        (tensor([8], "int32"), models.npy(np.ones(8)), {}, "holds float64"),
        (tensor([1], "float16"), models.npy(np.array([1e6])), {}, "numbers up to 65504"),
        (tensor([1, 2, 2, 1]), image(np.ones((2, 2), np.float32), "TIFF"), {}, "32 bits a pixel"),
        (tensor([1, -1, -1, 3]), image(RED_THEN_BLUE), {"shape": [1, 0, 2, 3]}, "not a picture"),
    ],
    ids=range(11),
)
def test_a_file_that_does_not_fit_says_why(fed, info, content, spec, said):
    with pytest.raises(InvalidError, match=f"inputs.x: .*{said}"):
        fed(info, content, **spec)


def test_an_image_comes_with_the_job_and_a_bad_one_is_refused_at_once(sqlite_server):
    def post(content):
        job = '{"model": "mobilenet_int8.tflite", "iterations": 1, "inputs": {"image": {"file": "cat"}}}'
        return sqlite_server.http.post(
            "/jobs?wait=60", data={"job": job}, files={"cat": ("cat.jpg", content)}
        )

    (feed,) = post(image(RED_THEN_BLUE, "JPEG")).json()["result"]["feeds"]
    assert (feed["source"], feed["shape_from"]) == ("image", "model")
    assert feed["values"].startswith("cat.jpg as RGB at 160x160")
    assert problem(post(b"nonsense"), 422).startswith("inputs.image: the file is no")
