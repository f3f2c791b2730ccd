"""The file store: every upload once, under its SHA-256."""

import asyncio
import fcntl
import hashlib
import os
import shutil
import uuid
from pathlib import Path
from typing import Self

_FLUSH_BYTES = 2**20


class Upload:
    """A file on its way in. Leaving the `with` block deletes it, unless the store has kept it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.size_bytes = 0
        self._file = path.open("xb", buffering=0)
        self._hash = hashlib.sha256()
        self._pending = bytearray()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._file.close()
        self.path.unlink(missing_ok=True)

    @property
    def sha256(self) -> str:
        return self._hash.hexdigest()

    async def write(self, chunk: bytes) -> None:
        self.size_bytes += len(chunk)
        self._pending += chunk
        if len(self._pending) >= _FLUSH_BYTES:
            await self.flush()

    async def flush(self) -> None:
        """Call it after the last `write`."""
        pending, self._pending = self._pending, bytearray()
        await asyncio.to_thread(self._append, pending)

    def _append(self, data: bytearray) -> None:
        self._hash.update(data)
        rest = memoryview(data)
        while rest:
            rest = rest[self._file.write(rest) :]


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class FileStore:
    """Each server process has a scratch folder, and a file that it keeps locked while it lives.

    The next server deletes a dead one's partial uploads. The folder is not its own lock, as NFS locks only files.
    """

    def __init__(self, data_dir: Path) -> None:
        self._root, self._locks = data_dir / "files", data_dir / "alive"
        self.process_id = uuid.uuid4().hex
        self._scratch = data_dir / "scratch" / self.process_id
        for folder in (self._locks, self._scratch.parent):
            folder.mkdir(exist_ok=True)
        with (data_dir / "scratch.lock").open("a") as turn:
            fcntl.flock(turn, fcntl.LOCK_EX)  # Else a folder could be swept before it is locked.
            for folder in self._scratch.parent.iterdir():
                if not self.is_alive(folder.name):
                    self._sweep(folder)
            self._scratch.mkdir()
            self._held = (self._locks / self.process_id).open("x")
            fcntl.flock(self._held, fcntl.LOCK_EX)

    def _sweep(self, scratch: Path) -> None:
        (self._locks / scratch.name).unlink(missing_ok=True)
        shutil.rmtree(scratch, ignore_errors=True)

    def is_alive(self, process_id: str) -> bool:
        try:
            descriptor = os.open(self._locks / process_id, os.O_RDONLY)
        except FileNotFoundError:
            return False
        try:
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        finally:
            os.close(descriptor)
        return False

    def path(self, sha256: str) -> Path:
        return self._root / sha256[:2] / sha256

    def paths(self) -> list[Path]:
        return sorted(self._root.glob("??/*"))

    def receive(self) -> Upload:
        return Upload(self._scratch / uuid.uuid4().hex)

    async def keep(self, upload: Upload) -> None:
        """Durable on return. It replaces any stored copy, so uploading again mends a damaged one."""
        await asyncio.to_thread(self._move, upload.path, self.path(upload.sha256))

    def _move(self, source: Path, target: Path) -> None:
        _sync(source)
        target.parent.mkdir(parents=True, exist_ok=True)
        source.replace(target)
        _sync(target.parent)

    def close(self) -> None:
        self._sweep(self._scratch)
        self._held.close()
