"""Lists and opens the files in a zip, within limits. Nothing is ever written to disk."""

import contextlib
import re
import stat
import unicodedata
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator, Set
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from app.measure.datasets.dataset import invalid
from benchd.fields import quote

MOST_ENTRIES = 200_000
MOST_EXPANDED_BYTES = 64 * 2**30
_MOST_INDEX_BYTES = 64 * 2**20
_LITTER = {"__macosx", ".ds_store", "thumbs.db", "desktop.ini", ".ipynb_checkpoints", ".gitkeep"}
_ENCRYPTED, _UTF8 = 0x1, 0x800
_OUTSIDE = re.compile(r"^/|^[A-Za-z]:/|(^|/)\.\.(/|$)")
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, OSError, OverflowError, ValueError)


class Entry(NamedTuple):
    name: str
    """With forward slashes. A folder's name ends with one."""
    info: zipfile.ZipInfo

    @property
    def is_folder(self) -> bool:
        return self.name.endswith("/")

    @property
    def folders(self) -> list[str]:
        return [part for part in self.name.split("/")[:-1] if part not in ("", ".")]

    @property
    def file_name(self) -> str:
        return self.name.rpartition("/")[2]

    @property
    def suffix(self) -> str:
        _, dot, ending = self.file_name.rpartition(".")
        return f".{ending.lower()}" if dot else ""


def entries(path: Path, input_names: Set[str]) -> list[Entry]:
    """Sorted by name, and without the files that operating systems add."""
    listed = [Entry(_name(info), info) for info in _index(path)]
    if (size := sum(each.info.file_size for each in listed)) > MOST_EXPANDED_BYTES:
        raise invalid(
            f"the zip expands to {size:,} bytes, and the limit is {MOST_EXPANDED_BYTES // 2**30} GiB;"
            " use fewer samples"
        )
    for each in listed:
        # numpy names a file after its array, and an ONNX input's name can start with a slash.
        if _OUTSIDE.search(each.name) and each.name.removesuffix(".npy") not in input_names:
            raise invalid(
                f"the zip names a path outside itself, {quote(each.name)}; zip the folder again, with relative paths"
            )
    kept = sorted((each for each in listed if not _is_litter(each)), key=lambda each: each.name)
    files = [each for each in kept if not each.is_folder]
    for each in files:
        _check_readable(each)
    for name, count in Counter(each.name for each in files).items():
        if count > 1:
            raise invalid(f"the zip has {count:,} files named {quote(name)}; make a new zip with one of them")
    return kept


def _index(path: Path) -> list[zipfile.ZipInfo]:
    with path.open("rb") as content:
        head = content.read(6)
        try:
            # ZipFile parses the whole index before it gives a count, which takes minutes for millions of entries.
            end = zipfile._EndRecData(content)  # type: ignore[attr-defined]
            count, size = end[4:6] if end else (0, 0)
            if count <= MOST_ENTRIES and size <= _MOST_INDEX_BYTES:
                with zipfile.ZipFile(content) as archive:
                    if len(archive.infolist()) <= MOST_ENTRIES:
                        return archive.infolist()
        except _DAMAGE:
            raise invalid(_why_no_zip(head)) from None
    raise invalid(
        f"the zip has too many entries: the limit is {MOST_ENTRIES:,} files and folders, with"
        f" {_MOST_INDEX_BYTES // 2**20} MiB of names; use fewer images"
    )


def _why_no_zip(head: bytes) -> str:
    if not head:
        return "the file is empty; save and upload it again"
    if head.startswith(b"PK"):
        return "the file is cut short or damaged; save and upload it again"
    if head == np.lib.format.MAGIC_PREFIX:
        return "the file is a .npy file; save the samples and their `labels` with numpy.savez"
    return "the file is no .npz or zip file; save arrays with numpy.savez, or zip the folders of images"


def _name(info: zipfile.ZipInfo) -> str:
    name = info.filename
    if not info.flag_bits & _UTF8:
        with contextlib.suppress(UnicodeError):  # macOS writes UTF-8 and does not say so.
            name = name.encode("cp437").decode()
    return unicodedata.normalize("NFC", name.replace("\\", "/"))


def _is_litter(entry: Entry) -> bool:
    return entry.file_name.startswith("._") or not _LITTER.isdisjoint(entry.name.lower().split("/"))


def _check_readable(entry: Entry) -> None:
    if entry.info.flag_bits & _ENCRYPTED:
        raise invalid(f"{quote(entry.name)} is encrypted; make the zip without a password")
    if stat.S_ISLNK(entry.info.external_attr >> 16):
        raise invalid(f"{quote(entry.name)} is a link to another path; put the file itself in the zip")
    # zipfile cannot limit how much the other methods expand in one step.
    if entry.info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        method = zipfile.compressor_names.get(entry.info.compress_type, "an unknown method")  # type: ignore[attr-defined]
        raise invalid(
            f"{quote(entry.name)} is compressed with {method}; make the zip with Deflate, as `zip -r` does"
        )


@contextlib.contextmanager
def opened(archive: zipfile.ZipFile, entry: Entry) -> Iterator[IO[bytes]]:
    """The checksum is verified when the last byte is read."""
    try:
        with archive.open(entry.info) as content:
            yield content
    except _DAMAGE:
        raise invalid(
            f"{quote(entry.name)} is cut short or damaged; save and upload the dataset again"
        ) from None
