import functools
import io
import tracemalloc
import zipfile
from collections import Counter

import numpy as np
import pytest

from app.errors import InvalidError
from tests.support import datasets
from tests.support.datasets import fed, labels, npz, tensor, warnings, zipped
from tests.support.models import npy

ROWS = np.arange(24, dtype=np.float32).reshape(6, 4)
CLASSES = [0, 2, 1, 1, 0, 2]
X = tensor([1, 4])
TEXT = tensor(["batch", "tokens"], "int64", "ids"), tensor(["batch", "tokens"], "int64", "mask")
IDS = np.arange(15).reshape(3, 5)


@pytest.fixture
def read(tmp_path):
    return functools.partial(datasets.read, tmp_path)


def header(shape, dtype="<f4", is_fortran=False):
    packed = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        packed, {"descr": dtype, "fortran_order": is_fortran, "shape": shape}
    )
    return packed.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        npz(x=ROWS, labels=CLASSES),
        npz(ROWS, labels=CLASSES),
        npz(features=ROWS, Labels=CLASSES),
        npz(x=ROWS[:, None], label=CLASSES),
        npz(x=ROWS[:, :, None], labels=CLASSES),
        npz(x=np.asfortranarray(ROWS), labels=CLASSES),
        npz(x=ROWS.astype(">f8"), labels=np.array(CLASSES, ">i2")),
        npz(x=ROWS, labels=np.array(CLASSES)[:, None]),
        npz(x=ROWS, labels=np.array(CLASSES)[None]),
        npz(x=ROWS, labels=np.array(CLASSES, np.float16)),
        npz(x=ROWS, labels=np.eye(3)[CLASSES]),
        npz(x=ROWS, labels=np.asfortranarray(np.eye(3, dtype=bool)[CLASSES][:, None])),
        zipped(
            {"val/": "", "val/x.npy": npy(ROWS), "val/labels.npy": npy(CLASSES), "__MACOSX/val/._x.npy": "?"}
        ),
    ],
    ids=lambda content: "",
)
def test_each_way_to_save_a_dataset_gives_the_same_samples(read, content):
    dataset = read(content, X)
    assert (dataset.count, dataset.shapes, dataset.copies, dataset.largest_label) == (6, {0: [1, 4]}, 1, 2)
    assert (fed(dataset).tolist(), labels(dataset), warnings(dataset)) == (
        ROWS[:, None].tolist(),
        CLASSES,
        "",
    )
    assert all(sample.arrays[0].dtype.isnative for sample in dataset.samples())


def test_stored_integers_and_real_values_are_handed_on_unchanged(read):
    for values in (ROWS.astype(np.int8), ROWS / 7):
        found = fed(read(npz(x=values), tensor([1, 4], "int8", scale=0.5)))
        assert (found.dtype, found[:, 0].tolist()) == (values.dtype, values.tolist())


def test_text_and_single_numbers_are_samples_too(read):
    dataset = read(npz(text=["a", "bcd"], n=[3, 4]), tensor([-1], "string", "text"), tensor([], "int32", "n"))
    assert (fed(dataset).tolist(), fed(dataset, 1).tolist()) == ([["a"], ["bcd"]], [3, 4])


@pytest.mark.parametrize("name", ["/model/b:0", "second", "arr_1", "Second"])
def test_an_array_finds_its_input_by_any_of_its_names(read, name):
    inputs = (
        tensor([1, 4], name="serving_default_a:0"),
        tensor([1, 4], name="/model/b:0", signature_name="second"),
    )
    dataset = read(npz(**{name: -ROWS, "a": ROWS}), *inputs)
    assert (fed(dataset, 0)[:, 0].tolist(), fed(dataset, 1)[:, 0].tolist()) == (
        ROWS.tolist(),
        (-ROWS).tolist(),
    )


def test_an_input_named_labels_is_an_input(read):
    dataset = read(npz(x=ROWS, labels=CLASSES), X, tensor([1], "int64", "labels"))
    assert (fed(dataset, 1).ravel().tolist(), dataset.largest_label) == (CLASSES, None)


def test_an_array_that_is_not_used_is_named(read):
    dataset = read(npz(features=ROWS, y=CLASSES), X)
    assert labels(dataset) == [None] * 6
    assert "'y' matched no input" in warnings(dataset)
    assert "name the array of classes `labels`" in warnings(dataset)


def test_dynamic_dimensions_take_the_extents_of_the_dataset(read):
    dataset = read(npz(ids=IDS, mask=IDS[:, None]), *TEXT, dimensions={"tokens": 9, "batch": 8})
    assert (dataset.shapes, dataset.copies) == ({0: [1, 5], 1: [1, 5]}, 1)
    assert fed(dataset, 0).tolist() == fed(dataset, 1).tolist() == IDS[:, None].tolist()


def test_an_input_is_left_out_only_if_the_job_sets_it_or_it_is_empty(read):
    with pytest.raises(InvalidError, match="nothing for the input 'mask'; give one of 'masks' that name"):
        read(npz(ids=IDS, masks=IDS), *TEXT)
    ones = {"mask": {"value": 1}}
    with pytest.raises(InvalidError, match="'tokens' is 5 in the dataset, but 1 in the input 'mask'"):
        read(npz(ids=IDS), *TEXT, inputs=ones)
    cache = tensor(["batch", "past_tokens"], name="cache")
    dataset = read(npz(ids=IDS), *TEXT, cache, inputs=ones, dimensions={"tokens": 5, "batch": 2})
    assert (dataset.shapes, dataset.copies) == ({0: [2, 5]}, 2)


@pytest.mark.parametrize("values", [ROWS, ROWS[:, None]])
def test_a_fixed_batch_is_filled_with_copies(read, values):
    dataset = read(npz(x=values, b=ROWS), tensor([3, 4]), tensor([-1, 4], name="b"), output=[3, 10])
    assert (dataset.count, dataset.copies, dataset.shapes) == (6, 3, {0: [3, 4], 1: [3, 4]})
    assert fed(dataset).tolist() == fed(dataset, 1).tolist() == [[row] * 3 for row in ROWS.tolist()]


def test_a_first_axis_that_is_no_batch_gets_no_copies(read):
    with pytest.raises(InvalidError, match=r"save it as \[samples, 3, 4\]"):
        read(npz(x=ROWS), tensor([3, 4]), output=[1, 10])
    state = read(npz(x=ROWS.reshape(3, 2, 4)), tensor([2, "batch", 4]), output=[-1, 10])
    assert (state.copies, fed(state).tolist()) == (1, ROWS.reshape(3, 2, 1, 4).tolist())


@pytest.mark.parametrize("batch_axis", [(), (1,)])
def test_channels_move_to_where_the_model_has_them(read, batch_axis):
    last = np.arange(120.0).reshape(2, 4, 5, 3)
    first = last.transpose(0, 3, 1, 2)
    named = {"dimensions": {"c": 3, "h": 4, "w": 5}}
    for saved, shape, job, wanted in (
        (last, [1, 3, 4, 5], {}, first),
        (first, [1, 4, 5, 3], {}, last),
        (first, [-1, -1, -1, 3], {}, last),
        (last, ["batch", "c", "h", "w"], named, first),
    ):
        dataset = read(npz(x=saved.reshape(2, *batch_axis, *saved.shape[1:])), tensor(shape), **job)
        assert fed(dataset).tolist() == wanted[:, None].tolist()


@pytest.mark.parametrize("order", [np.repeat, np.tile])
@pytest.mark.parametrize("layout", "CF")
def test_fewer_samples_come_from_all_classes_and_are_always_the_same(read, order, layout):
    classes, values = order(np.arange(10), 200), np.arange(8000.0).reshape(2000, 4).copy(layout)
    content = npz(x=values, labels=classes)
    dataset = read(content, X, check={"samples": 200})
    numbers = fed(dataset)[:, 0, 0].astype(int) // 4
    assert (numbers // 10).tolist() == list(range(dataset.count)) == list(range(200))
    assert labels(dataset) == classes[numbers].tolist() == labels(read(content, X, check={"samples": 200}))
    assert min(Counter(labels(dataset))[each] for each in range(10)) >= 10


def test_more_samples_than_there_are_is_a_warning(read):
    assert warnings(read(npz(x=ROWS), X, check={"samples": 6})) == ""
    dataset = read(npz(x=ROWS), X, check={"samples": 7})
    assert (len(fed(dataset)), "is 7, but val has only 6 samples" in warnings(dataset)) == (6, True)


def test_labels_are_read_across_blocks(read):
    classes = np.arange(900) % 500
    assert labels(read(npz(x=np.zeros((900, 4)), labels=np.eye(500)[classes]), X)) == classes.tolist()


@pytest.mark.parametrize("wanted", [None, 2])
def test_memory_does_not_grow_with_the_dataset(read, wanted):
    content = npz(x=np.zeros((512, 2**15), np.float32))  # 64 MiB
    tracemalloc.start()
    try:
        count = sum(1 for _ in read(content, tensor([1, 2**15]), check={"samples": wanted}).samples())
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (count, peak < 8 * 2**20) == (wanted or 512, True)


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (npz(x=ROWS[:, :3]), r"'x' is \[6, 3\].* the input 'x' is \[1, 4\]; save it as \[samples, 4\]"),
        (npz(x=ROWS.T), r"its samples are \[6\]"),
        (npz(x=ROWS[0]), r"its samples are \[\]"),
        (npz(x=ROWS[:0]), "the dataset is empty"),
        (npz(), "the dataset is empty"),
        (npz(x=3.0), "'x' is a single value"),
        (npz(labels=CLASSES), "nothing for the input 'x'"),
        (npz(ROWS, x=ROWS), "'arr_0', 'x' are both for the input 'x'"),
        (npz(*ROWS[:, None]), "6 arrays for one input; stack"),
        (npz(*ROWS[:1].repeat(1001, 0)), "the limit is 1,000; stack"),
        (npz(train=ROWS, test=ROWS), "each of 'test', 'train' could be the input"),
        (npz(a=CLASSES, b=CLASSES), "none of 'a', 'b' has the shape of the input"),
        (npz(x=ROWS.astype(str)), "holds str.* but 'x' is float32"),
        (npz(x=ROWS.astype(object)), "holds Python objects"),
        (npz(x=np.zeros(6, "f4,f4")), "not an array of plain values"),
        (npz(x=ROWS, labels=CLASSES[:5]), "5 labels for 6 samples"),
        (npz(x=ROWS, labels=CLASSES * 2), "12 labels for 6 samples"),
        (npz(x=ROWS, labels=[0, 1, -1, 0, 0, 0]), "sample 2 is -1; count the classes from 0"),
        (npz(x=ROWS, labels=[0, 0.5, 1, 0, 0, 0]), "sample 1 is 0.5"),
        (npz(x=ROWS, labels=[0, 0, 0, np.nan, 0, 0]), "sample 3 is nan"),
        (npz(x=ROWS, labels=[0, 2**32, 0, 0, 0, 0]), "sample 1 is 4294967296"),
        (npz(x=ROWS, labels=list("abcdef")), "holds text; save the number"),
        (npz(x=ROWS, labels=np.eye(6, 5)), "sample 5 is a row of 5 values that is not one-hot"),
        (npz(x=ROWS, labels=np.ones((6, 2))), "sample 0 is a row of 2 values that is not one-hot"),
        (npz(x=ROWS, labels=np.zeros((6, 2, 2))), r"'labels' is \[6, 2, 2\]"),
        (npz(x=ROWS, labels=CLASSES, LABELS=CLASSES), "each of 'LABELS', 'labels' could hold the labels"),
        (npz(x=ROWS)[:-30], "the file is cut short"),
        (zipped({"x.npy": npy(ROWS)[:-4]}), "'x' is cut short.* takes 96 bytes, but it has 92"),
        (zipped({"x.npy": header((10**15, 4))}), "'x' is cut short"),
        (zipped({"x.npy": header((-1, 0))}), "not an array of plain values"),
        (zipped({"x.npy": header((1, 0, 2**40))}), "the limit is 256 MiB"),
        (zipped({"x.npy": "1,2,3"}), "not an array of plain values"),
        (zipped({"../x.npy": npy(ROWS)}), "a path outside itself"),
        (npy(ROWS), "is a .npy file; save the samples and their `labels` with numpy.savez"),
        (b"x,label\n", "no .npz or zip file"),
        (b"", "the file is empty"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_wrong_dataset_is_refused_before_its_samples_are_read(read, content, said):
    with pytest.raises(InvalidError, match=f"^check.dataset: .*{said}") as refusal:
        read(content, X)
    assert refusal.value.code == "invalid_dataset"


def test_other_mismatches_with_the_model_are_refused(read):
    with pytest.raises(InvalidError, match="'ids' has 3, 'mask' has 2"):
        read(npz(ids=IDS, mask=IDS[:2]), *TEXT)
    with pytest.raises(InvalidError, match="holds float64 but 'ids' is int64"):
        read(npz(ids=IDS / 2, mask=IDS), *TEXT)
    with pytest.raises(InvalidError, match="not clear which axis has the channels"):
        read(npz(x=np.zeros((2, 4, 5, 4))), tensor([1, -1, 4, -1]))
    with pytest.raises(InvalidError, match=r"`check.pixel_mean` is for a zip of images"):
        read(npz(x=ROWS), X, check={"pixel_mean": [0.5]})
    with pytest.raises(InvalidError, match="10,000,001 samples, and the limit is 10,000,000"):
        read(npz(x=np.zeros(10_000_001, bool)), tensor([1], "bool"))


def test_a_bad_value_names_its_sample(read):
    dataset = read(npz(x=np.where(ROWS == 17, np.nan, ROWS)), X)
    with pytest.raises(InvalidError, match=r"^check.dataset: sample 4 of 'x': the file holds NaN"):
        fed(dataset)


@pytest.mark.parametrize("wanted", [None, 1])
def test_a_changed_byte_is_noticed_even_in_a_part_of_the_samples(read, wanted):
    content = bytearray(zipped({"x.npy": npy(np.zeros((9000, 4), np.float32))}, zipfile.ZIP_STORED))
    content[70_000] = 1
    dataset = read(content, X, check={"samples": wanted})
    with pytest.raises(InvalidError, match=r"'x.npy' is cut short or damaged"):
        fed(dataset)
