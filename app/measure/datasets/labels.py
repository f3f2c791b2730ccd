"""Reads the array `labels` as the number of each sample's class."""

import math
import zipfile
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.measure.datasets.dataset import LARGEST_LABEL, invalid
from app.measure.datasets.stored_arrays import StoredArray
from app.wording import counted

_MOST_BYTES = 2**30
_BLOCK_BYTES = 2**20


def read(archive: zipfile.ZipFile, array: StoredArray, count: int) -> NDArray[np.int32]:
    if array.dtype.kind not in "biuf":
        held = "text" if array.dtype.kind in "SU" else array.dtype.name
        raise invalid(f"{array.name} holds {held}; save the number of each sample's class, counted from 0")
    is_one_row = array.shape == (1, count)  # As MATLAB saves a vector.
    if array.shape[0] != count and not is_one_row:
        raise invalid(
            f"{array.name} has {counted(array.shape[0], 'label')} for {counted(count, 'sample')};"
            " save one label for each sample"
        )
    if not array.row_bytes or sum(extent > 1 for extent in array.shape[1:]) > 1:
        raise invalid(
            f"{array.name} is {list(array.shape)}; save one class number or one-hot row for each sample"
        )
    if array.size_bytes > _MOST_BYTES:
        raise invalid(
            f"{array.name} takes {array.size_bytes:,} bytes, and the limit is {_MOST_BYTES // 2**30} GiB;"
            " save class numbers instead of one-hot rows"
        )
    width = 1 if is_one_row else math.prod(array.shape[1:])
    length = math.ceil(_BLOCK_BYTES / array.row_bytes)
    starts, labels = range(0, array.shape[0], length), np.empty(count, np.int32)
    for start, block in zip(starts, array.rows(archive, starts, length), strict=True):
        numbers = _numbers(block.ravel(), start) if width == 1 else _hot(block.reshape(-1, width), start)
        labels[start : start + len(numbers)] = numbers
    return labels


def _numbers(values: NDArray[Any], start: int) -> NDArray[Any]:
    numbers = values.astype(np.float64)
    is_class = (numbers >= 0) & (numbers <= LARGEST_LABEL) & (numbers == np.floor(numbers))
    if not is_class.all():
        at = int(is_class.argmin())
        fix = (
            "count the classes from 0, and leave out samples that have none"
            if numbers[at] < 0
            else f"save the number of its class, a whole number from 0 to {LARGEST_LABEL:,}"
        )
        raise invalid(f"the label of sample {start + at} is {values[at]}; {fix}")
    return numbers


def _hot(rows: NDArray[Any], start: int) -> NDArray[Any]:
    is_hot = ((rows != 0).sum(axis=1) == 1) & (rows == 1).any(axis=1)
    if not is_hot.all():
        raise invalid(
            f"the label of sample {start + int(is_hot.argmin())} is a row of {rows.shape[1]:,} values that is not"
            " one-hot, so its class is not clear; save one class number for each sample"
        )
    return np.asarray(rows.argmax(axis=1))
