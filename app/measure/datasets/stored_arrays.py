"""Reads an array of a .npz file in pieces, since numpy reads only whole ones."""

import io
import math
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from app.measure.datasets import archives
from app.measure.datasets.archives import Entry
from app.measure.datasets.dataset import MOST_SAMPLE_BYTES, invalid
from benchd.fields import quote

_MOST_HEADER_BYTES = 16_384
_MOST_AXES = 16
_STEP_BYTES = 2**20
_HEADER_READERS = {(1, 0): np.lib.format.read_array_header_1_0, (2, 0): np.lib.format.read_array_header_2_0}


def array_name(entry: Entry) -> str:
    return entry.name[: -len(".npy")]


@dataclass(frozen=True)
class StoredArray:
    entry: Entry
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    is_fortran: bool
    start: int
    """Where its values begin in the file."""

    @property
    def name(self) -> str:
        return quote(array_name(self.entry))

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape[1:]) * self.dtype.itemsize

    @property
    def size_bytes(self) -> int:
        return self.shape[0] * self.row_bytes

    def rows(
        self, archive: zipfile.ZipFile, starts: Iterable[int], length: int = 1
    ) -> Iterator[NDArray[Any]]:
        """Up to `length` rows from each start. The starts ascend."""
        with archives.opened(archive, self.entry) as content:
            content.read(self.start)
            if self.is_fortran:  # Each row is spread over the whole file.
                whole = self._values(content.read(self.size_bytes)).reshape(self.shape, order="F")
                yield from (whole[start : start + length] for start in starts)
                return
            reached = 0
            for start in starts:
                _skip(content, (start - reached) * self.row_bytes)
                reached = min(start + length, self.shape[0])
                values = self._values(content.read((reached - start) * self.row_bytes))
                yield values.reshape(reached - start, *self.shape[1:])
            _skip(content, (self.shape[0] - reached) * self.row_bytes)

    def _values(self, content: bytes) -> NDArray[Any]:
        return np.frombuffer(content, self.dtype).astype(self.dtype.newbyteorder("="), copy=False)


def _skip(content: IO[bytes], size: int) -> None:
    """Seeking would turn the zip's checksum off."""
    for done in range(0, size, _STEP_BYTES):
        content.read(min(_STEP_BYTES, size - done))


def stored_array(archive: zipfile.ZipFile, entry: Entry) -> StoredArray:
    """Reads only the header."""
    name = quote(array_name(entry))
    with archives.opened(archive, entry) as content:
        head = io.BytesIO(content.read(_MOST_HEADER_BYTES))
    try:
        shape, is_fortran, dtype = _HEADER_READERS[np.lib.format.read_magic(head)](head)
    except Exception:  # numpy's header parser lets tokeniser and syntax errors through
        raise invalid(f"{name} is not an array of plain values; write the file with numpy.savez") from None
    if dtype.hasobject:
        raise invalid(
            f"{name} holds Python objects, which benchd does not load; save one array of numbers or text, with"
            " the same shape for every sample"
        )
    if dtype.kind == "V" or not dtype.itemsize or min(shape, default=0) < 0 or len(shape) > _MOST_AXES:
        raise invalid(f"{name} is not an array of plain values; save numbers or text with numpy.savez")
    if not shape:
        raise invalid(
            f"{name} is a single value; save one for each sample, or remove it and set a `value` under `inputs`"
        )
    array = StoredArray(entry, shape, dtype, is_fortran, head.tell())
    if array.start + array.size_bytes != entry.info.file_size:
        raise invalid(
            f"{name} is cut short or damaged: {dtype.name} {list(shape)} takes {array.size_bytes:,} bytes, but it has"
            f" {entry.info.file_size - array.start:,}; save it again"
        )
    if math.prod(extent or 1 for extent in shape[1:]) * dtype.itemsize > MOST_SAMPLE_BYTES:
        raise invalid(
            f"one sample of {name} is {dtype.name} {list(shape[1:])}, and the limit is {MOST_SAMPLE_BYTES // 2**20}"
            " MiB; put the samples along the first axis"
        )
    if is_fortran and array.size_bytes > MOST_SAMPLE_BYTES:
        raise invalid(
            f"{name} is in Fortran order, for which the limit is {MOST_SAMPLE_BYTES // 2**20} MiB;"
            " save numpy.ascontiguousarray of it"
        )
    return array
