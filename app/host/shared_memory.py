"""Memory that several processes map at the same time."""

import mmap
import os

from app.host.memory import unnamed_file

PAGE_BYTES = mmap.PAGESIZE


def create(size_bytes: int) -> int:
    """Returns a descriptor. It has no name, so nothing is left behind. Only used pages take memory."""
    descriptor = unnamed_file("benchd-tensors")
    os.ftruncate(descriptor, size_bytes)
    return descriptor


def attach(descriptor: int) -> mmap.mmap:
    return mmap.mmap(descriptor, 0)
