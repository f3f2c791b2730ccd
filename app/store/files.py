"""The file store: every upload once, under its SHA-256."""

import asyncio
import contextlib
import hashlib
import shutil
import time
import uuid
from collections.abc import Collection, Iterator, Mapping
from datetime import datetime
from pathlib import Path

from app.host.files import OPEN_FILES_STAY, lock, sync
from app.host.permissions import explained
from app.integrity import sha256_of
from app.store.ownership import Identity, Ownership

_FLUSH_BYTES = 2**20
_RECORDED_WITHIN_S = 60


class Upload(contextlib.AbstractContextManager["Upload"]):
    """A file on its way in. Leaving the `with` block deletes it, unless the store has kept it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.size_bytes = 0
        self._file = path.open("xb", buffering=0)
        self._hash = hashlib.sha256()
        self._pending = bytearray()

    def __exit__(self, *exception: object) -> None:
        self.close()
        self.path.unlink(missing_ok=True)

    def close(self) -> None:
        self._file.close()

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


class FileStore:
    """Each server process has a scratch folder, and a file that it keeps locked while it lives.

    The next server deletes a dead server's partial uploads. The lock is a file, because NFS cannot lock a folder.
    """

    @explained()
    def __init__(self, data_dir: Path, database: Identity) -> None:
        self.database, self.ownership = database, Ownership(data_dir)
        self.may_be_own = False
        """The store names no owner, and has files of this database beside others that it cannot explain."""
        self._lock_file = data_dir / "scratch.lock"
        self._root, self._locks = data_dir / "files", data_dir / "alive"
        self.process_id = uuid.uuid4().hex
        self._scratch = data_dir / "scratch" / self.process_id
        for folder in (self._locks, self._scratch.parent):
            folder.mkdir(exist_ok=True)
        with self._locked():  # Otherwise a folder could be removed before it is locked.
            for folder in self._scratch.parent.iterdir():
                if not self.is_alive(folder.name):
                    self._remove_scratch(folder)
            self._scratch.mkdir()
            self._held = (self._locks / self.process_id).open("x")
            lock(self._held)

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        with explained(), self._lock_file.open("a") as turn:
            lock(turn)
            yield

    def _remove_scratch(self, scratch: Path) -> None:
        with contextlib.suppress(OSError):  # It may be another user's.
            (self._locks / scratch.name).unlink()
        shutil.rmtree(scratch, ignore_errors=True)

    def is_alive(self, process_id: str) -> bool:
        try:
            with (self._locks / process_id).open("rb") as file:
                # Shared, so that two checks do not see each other.
                return not lock(file, wait=False, shared=True)
        except FileNotFoundError:
            return False

    def has_other_users(self) -> bool:
        return any(self.is_alive(each.name) for each in self._locks.iterdir() if each.name != self.process_id)

    @property
    def is_own(self) -> bool:
        owner = self.ownership.owner()
        return owner is not None and owner.key == self.database.key

    def decide_owner(self, recorded: Mapping[str, datetime], *, take_over: bool) -> None:
        """`recorded` has the time of each upload that this database knows, by hash."""
        with self._locked():
            if self.is_own:
                return
            owner, stored = self.ownership.owner(), {path.name: path for path in self.paths()}
            if not owner and _was_only_user(stored.values(), recorded):
                self.ownership.give_to(self.database)
            elif take_over or (owner and self.database.replaces(owner)):
                self.ownership.keep(owner, stored)
                self.ownership.give_to(self.database)
            else:
                self.may_be_own = not owner and not stored.keys().isdisjoint(recorded)

    def protect(self, hashes: Collection[str]) -> None:
        """For a database that does not own the store: the owner will not prune these files."""
        with self._locked():
            self.ownership.keep(self.database, [each for each in hashes if self.path(each).exists()])

    def adopt(self) -> None:
        """Takes the store for this database, and keeps no file for any other."""
        with self._locked():
            self.ownership.give_to(self.database)
            self.ownership.release()

    def hand_over(self, copy: Identity) -> None:
        """Gives the store to a copy of this database."""
        with self._locked():
            owner = self.ownership.owner()
            if not owner or owner.key not in (self.database.key, copy.key):
                self.ownership.keep(owner, [path.name for path in self.paths()])
            self.ownership.give_to(copy)
            self.ownership.release(self.database)

    def remove(self, path: Path, min_age_s: float, *, dry_run: bool) -> int:
        """Returns its size, or 0 if it is new, has gone already, or another database needs it."""
        with self._locked():
            # Checked for each file, because another database can claim it, or the whole store, during a pruning.
            if not path.exists() or not self.is_own or self.ownership.is_kept(path.name):
                return 0
            if time.time() - (status := path.stat()).st_mtime < min_age_s:
                return 0
            if not dry_run:
                path.unlink()
            return status.st_size

    def path(self, sha256: str) -> Path:
        return self._root / sha256[:2] / sha256

    def paths(self) -> list[Path]:
        return sorted(self._root.glob("??/*"))

    @explained()
    def receive(self) -> Upload:
        return Upload(self._scratch / uuid.uuid4().hex)

    async def keep(self, upload: Upload) -> None:
        """Durable on return. It replaces any stored copy, so uploading again repairs a damaged one."""
        upload.close()  # Windows moves no open file.
        await asyncio.to_thread(self._move, upload.path, self.path(upload.sha256))

    def _move(self, source: Path, target: Path) -> None:
        sync(source)
        with self._locked():  # Otherwise a pruning could check the old copy and remove the new one.
            if not self.is_own:
                self.ownership.keep(self.database, [target.name])
            target.parent.mkdir(parents=True, exist_ok=True)
            try:
                source.replace(target)
            except PermissionError:  # A job may have the stored copy open.
                if not (OPEN_FILES_STAY and target.exists() and sha256_of(target) == target.name):
                    raise
                target.touch()
        sync(target.parent)

    def close(self) -> None:
        self._held.close()
        self._remove_scratch(self._scratch)


def _was_only_user(stored: Collection[Path], recorded: Mapping[str, datetime]) -> bool:
    """Whether the database knows every file, and no other has uploaded one of them again."""
    if any(path.name not in recorded for path in stored):
        return False
    delays_s = [path.stat().st_mtime - recorded[path.name].timestamp() for path in stored]
    # If every file is newer than its record, the folder has been copied, and the times say nothing.
    return len({delay_s > _RECORDED_WITHIN_S for delay_s in delays_s}) < 2
