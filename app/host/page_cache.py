"""Takes a file out of the page cache, and checks that it has gone."""

import ctypes
import mmap
import os
import sys
import time
from pathlib import Path

import numpy as np
import psutil

from app.host.reading import or_none

_TRIES, _PAUSE_S = 10, 0.05
"""The kernel passes over a page that is being read at that moment."""
_HOLDS_FILES_ITSELF = {
    "tmpfs": "keeps files only in memory",
    "ramfs": "keeps files only in memory",
    "zfs": "has a cache of its own",
}
_MOVE_IT = "put BENCHD_DATA_DIR on a local disk with a file system such as ext4"


class StillCachedError(Exception):
    """Its message has the cause and the fix."""


def evict(path: Path) -> None:
    if sys.platform != "linux":
        raise StillCachedError("only Linux lets benchd drop a file and check that; use a Linux machine")
    if (kind := _file_system(path)) in _HOLDS_FILES_ITSELF:
        raise StillCachedError(f"it is on {kind}, which {_HOLDS_FILES_ITSELF[kind]}; {_MOVE_IT}")
    try:
        with path.open("rb") as file:
            for _ in range(_TRIES):
                os.fdatasync(file)  # A page that is not yet on the disk cannot be dropped.
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
                if not (left_bytes := cached_bytes(path)):
                    return
                time.sleep(_PAUSE_S)
    except OSError as error:
        raise StillCachedError(f"the system refused ({error.strerror}); {_MOVE_IT}") from None
    if not (path.stat().st_uid == os.geteuid() or os.access(path, os.W_OK)):
        raise StillCachedError("Linux shows a file's cache only to its owner; run benchd as that user")
    raise StillCachedError(
        f"{left_bytes:,} of its {path.stat().st_size:,} bytes stayed there; stop any process that has it mapped"
        f" or is reading it, or else {_MOVE_IT}"
    )


def cached_bytes(path: Path) -> int:
    """It reads nothing of the file."""
    if not (size := path.stat().st_size):
        return 0
    pages = np.zeros(-(-size // mmap.PAGESIZE), np.uint8)
    with path.open("rb") as file, mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ) as mapping:
        address = ctypes.c_void_p(np.frombuffer(mapping, np.uint8).ctypes.data)
        libc = ctypes.CDLL(None, use_errno=True)
        if libc.mincore(address, ctypes.c_size_t(size), ctypes.c_void_p(pages.ctypes.data)):
            raise OSError(number := ctypes.get_errno(), os.strerror(number))
    return min(int(np.count_nonzero(pages & 1)) * mmap.PAGESIZE, size)


def _file_system(path: Path) -> str:
    """A later mount hides an earlier one on the same folder."""
    mounts = {each.mountpoint: each.fstype for each in or_none(lambda: psutil.disk_partitions(True)) or ()}
    return next((str(mounts[str(each)]) for each in path.resolve().parents if str(each) in mounts), "")
