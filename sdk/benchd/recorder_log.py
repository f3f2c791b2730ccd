"""Writes the recorder's log: one JSON object a line, only ever appended. docs/recorder.md has the format."""

import base64
import io
import json
import logging
import os
import platform
import uuid
import zlib
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any

import numpy as np

from benchd.version import __version__

FORMAT_VERSION = 1


def packed(values: Any) -> str:
    array, content = np.asarray(values), io.BytesIO()
    np.save(content, np.array(array.tolist()) if array.dtype == object else array, allow_pickle=False)
    return base64.b64encode(content.getvalue()).decode()


def marks(tensors: Iterable[tuple[str, str, Iterable[int]]], outputs: Iterable[str]) -> set[int]:
    """Checksums that identify a model: of each tensor's name, type and shape, and of each output's name."""
    facts = [*([name, dtype, *map(int, shape)] for name, dtype, shape in tensors), *outputs]
    return {zlib.crc32(json.dumps(each).encode()) for each in facts}


class LogWriter:
    """If the log is full or cannot be written, recording stops and the application goes on."""

    def __init__(self, path: str | os.PathLike[str], level: str, max_bytes: int) -> None:
        # Unbuffered and appending: each record is one write, so several processes may share the file.
        self._file = open(path, "ab", buffering=0)  # noqa: PTH123, SIM115
        self._max_bytes, self._session = max_bytes, uuid.uuid4().hex[:12]
        machine = {
            "name": platform.node(),
            "architecture": platform.machine(),
            "cores": os.cpu_count(),
            "os": f"{platform.system()} {platform.release()}",
            "benchd_version": __version__,
        }
        started_at = datetime.now(UTC).isoformat()
        self.write(
            {"benchd_log": FORMAT_VERSION, "level": level, "started_at": started_at, "machine": machine}
        )

    @property
    def room_bytes(self) -> int:
        return 0 if self._file.closed else self._max_bytes - os.fstat(self._file.fileno()).st_size

    def write(self, record: Mapping[str, Any]) -> None:
        if self._file.closed:
            return
        line = self._line(record)
        try:
            if len(line) > (room_bytes := self.room_bytes):
                if room_bytes > 0:
                    self._file.write(self._line({"full": True}))
                raise OSError(f"it has reached max_bytes, {self._max_bytes:,}")
            self._file.write(line)
        except OSError as error:
            self.close()
            logging.getLogger("benchd").warning("stops recording to %s: %s", self._file.name, error)

    def _line(self, record: Mapping[str, Any]) -> bytes:
        """Starts with a newline too, so that it never joins a line that a crash left unfinished."""
        return f"\n{json.dumps({**record, 'session': self._session}, separators=(',', ':'))}\n".encode()

    def close(self) -> None:
        self._file.close()
