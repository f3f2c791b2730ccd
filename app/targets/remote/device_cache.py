"""The phone's copies of files, by hash. The least recently used are removed first."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from app.errors import MachineLostError, RunError
from app.integrity import sha256_of
from app.targets.remote.adb import Adb

HOME = "/data/local/tmp/benchd"
_FILES, _ARRIVING = f"{HOME}/files", f"{HOME}/arriving"
_SPARE_BYTES = 64 * 2**20


@dataclass(frozen=True)
class Item:
    name: str
    path: Path
    sha256: str

    @classmethod
    def of(cls, path: Path) -> Self:
        return cls(path.name, path, sha256_of(path))

    @property
    def size_bytes(self) -> int:
        return self.path.stat().st_size

    @property
    def there(self) -> str:
        return f"{_FILES}/{self.sha256}"


def free_bytes(adb: Adb) -> int:
    return 1024 * int(adb.do(f"mkdir -p {_FILES} && rm -f {_ARRIVING} && df -Pk {_FILES}").split()[-3])


def push_missing(adb: Adb, items: Collection[Item], limit_bytes: int) -> None:
    wanted = {item.sha256: item for item in items}
    if (wanted_bytes := sum(item.size_bytes for item in wanted.values())) > limit_bytes:
        raise RunError(
            "cache_too_small",
            f"the job's files take {wanted_bytes:,} bytes, past the phone's limit of {limit_bytes:,};"
            " raise `cache_bytes` in the device file",
        )
    listing = adb.ask(f"cd {_FILES} && touch -c {' '.join(wanted)}; stat -c '%Y %s %n' {_FILES}/*").output
    oldest_first = sorted(re.findall(r"^(\d+) (\d+) .*/([0-9a-f]{64})$", listing, re.MULTILINE))
    held = {sha256: int(size) for _, size, sha256 in oldest_first}
    if missing := [item for item in wanted.values() if held.get(item.sha256) != item.size_bytes]:
        others = {sha256: size for sha256, size in held.items() if sha256 not in wanted}
        lack_bytes = sum(item.size_bytes for item in missing) + _SPARE_BYTES - free_bytes(adb)
        if lack_bytes > sum(others.values()):
            raise MachineLostError(
                "phone_full",
                f"the phone is full; free {lack_bytes - sum(others.values()):,} bytes of its storage",
            )
        _make_room(adb, others, max(lack_bytes, wanted_bytes + sum(others.values()) - limit_bytes))
        for item in missing:
            _push(adb, item)


def _make_room(adb: Adb, oldest_first: dict[str, int], size_bytes: int) -> None:
    for sha256, size in oldest_first.items():
        if size_bytes > 0:
            adb.do(f"rm -f {_FILES}/{sha256}")
            size_bytes -= size


def _push(adb: Adb, item: Item) -> None:
    """A file gets its name only once the phone has checked it."""
    print(f"pushing {item.name}")
    adb.push(item.path, _ARRIVING)
    if not adb.do(f"sha256sum {_ARRIVING}").startswith(item.sha256):
        raise MachineLostError("file_damaged", f"{item.name} reached the phone damaged; try another cable")
    adb.do(f"chmod 755 {_ARRIVING} && touch {_ARRIVING} && mv {_ARRIVING} {item.there}")
