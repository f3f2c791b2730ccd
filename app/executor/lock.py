"""The host-wide lock that lets one job at a time measure."""

import asyncio
import contextlib
import fcntl
import os
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

from app.errors import SetupError

_RETRY_S = 0.05


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[int]:
    # Linux refuses O_CREAT on another user's file in /tmp, and `flock` needs no write access.
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except FileNotFoundError:
        descriptor = os.open(path, os.O_RDONLY | os.O_CREAT)
        os.fchmod(descriptor, 0o644)
    with contextlib.suppress(OSError):
        os.utime(descriptor)  # Cleaners of /tmp delete files by their age.
    try:
        yield descriptor
    finally:
        # Closed but never unlocked: it stays held until the last child that inherited it is dead.
        os.close(descriptor)


def _take(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


async def _acquire(descriptor: int, give_up: asyncio.Event) -> bool:
    while not give_up.is_set():
        if _take(descriptor):
            return True
        await asyncio.sleep(_RETRY_S)
    return False


class MachineLock:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._next_in_line = path.with_name(f"{path.name}.next")
        try:
            with _opened(self._path), _opened(self._next_in_line):
                pass
        except OSError as error:
            raise SetupError(
                "lock_file", f"cannot open the lock {error.filename}: {error.strerror}; set BENCHD_LOCK_FILE"
            ) from None

    def is_held(self) -> bool:
        with _opened(self._path) as lock:
            return not _take(lock)

    @contextlib.asynccontextmanager
    async def hold(self, give_up: asyncio.Event) -> AsyncIterator[int | None]:
        """Yields the descriptor for the job's processes to inherit, or None on `give_up`.

        A waiter holds a second lock, so a server with a long queue cannot take every turn.
        """
        with _opened(self._path) as lock:
            with _opened(self._next_in_line) as turn:
                held = await _acquire(turn, give_up) and await _acquire(lock, give_up)
            yield lock if held else None
