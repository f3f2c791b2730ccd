"""An agent's copies of its jobs' files, by hash. To make room, the least recently used are deleted."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from pathlib import Path

from app.errors import MachineLostError, RunError, SetupError
from app.executor.supervisor import persist
from app.host.files import lock
from app.host.messages import Progress
from app.integrity import kept_if_whole
from benchd import FileInfo

logger = logging.getLogger(__name__)
_TRIES = 3
Download = Callable[[str, Callable[[bytes], object]], Awaitable[None]]


class Cache:
    def __init__(self, folder: Path, limit_bytes: int) -> None:
        self._folder, self._limit_bytes = folder / "files", limit_bytes
        self._folder.mkdir(parents=True, exist_ok=True)
        self._held = (folder / "lock").open("a")
        if not lock(self._held, wait=False):
            self.close()
            raise SetupError("name_taken", "name: such an agent runs here already; choose another --name")

    def close(self) -> None:
        self._held.close()

    def path(self, sha256: str) -> Path:
        return self._folder / sha256

    async def fill(
        self, files: Sequence[FileInfo], download: Download, tell: Callable[[Progress], None]
    ) -> None:
        wanted = {file.sha256: file for file in files}
        if (size_bytes := sum(file.size_bytes for file in wanted.values())) > self._limit_bytes:
            raise RunError(
                "cache_too_small",
                f"the job's files take {size_bytes:,} bytes, past the agent's limit of {self._limit_bytes:,};"
                " raise BENCHD_CACHE_BYTES there",
            )
        try:
            self._make_room(set(wanted), size_bytes)
            for file in wanted.values():
                await self._fetch(file, download, tell)
        except OSError as error:
            raise MachineLostError("cache", f"the agent cannot use its cache ({error.strerror})") from None

    def _make_room(self, kept: set[str], size_bytes: int) -> None:
        others = {path: path.stat() for path in self._folder.iterdir() if path.name not in kept}
        for path in sorted(others, key=lambda path: others[path].st_mtime_ns, reverse=True):
            if (size_bytes := size_bytes + others[path].st_size) > self._limit_bytes:
                path.unlink()

    async def _fetch(self, file: FileInfo, download: Download, tell: Callable[[Progress], None]) -> None:
        path, tries = self.path(file.sha256), 0
        # Checked at each use, because a board's SD card may damage a file at any time.
        while not await asyncio.to_thread(kept_if_whole, path, file.sha256):
            if (tries := tries + 1) > _TRIES:
                raise RunError("file_damaged", f"{file.name} arrived damaged {_TRIES} times; upload it again")
            tell(Progress(0, f"fetching {file.name}"))
            logger.info("fetching %s", file.sha256)
            await persist(partial(self._download, file.sha256, download))
        path.touch()

    async def _download(self, sha256: str, download: Download) -> None:
        with self.path(sha256).open("wb") as copy:
            await download(sha256, copy.write)
