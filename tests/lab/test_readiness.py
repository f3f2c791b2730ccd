"""What an agent does before a job: its cache, and the wait for its machine."""

import asyncio
import contextlib
import hashlib

import pytest

from app.agent.cache import Cache
from app.errors import RunError, SetupError
from app.executor.readiness import settle
from app.settings import Settings
from benchd import FileInfo

CONTENTS = {hashlib.sha256(content).hexdigest(): content for content in (b"a" * 10, b"b" * 10, b"c" * 10)}
A, B, C = (FileInfo(name=sha256[:4], sha256=sha256, size_bytes=10) for sha256 in CONTENTS)


async def test_the_cache_keeps_what_was_used_last_within_its_limit(tmp_path):
    fetched = []

    async def download(sha256, write):
        fetched.append(sha256)
        write(CONTENTS[sha256] if len(fetched) > 1 else b"garbled")

    with contextlib.closing(Cache(tmp_path, 25)) as cache:
        for file in (A, B, A, C, A):
            await cache.fill([file], download, print)
            await asyncio.sleep(0.02)  # File times are no finer.
        assert fetched == [file.sha256 for file in (A, A, B, C)]
        assert [cache.path(file.sha256).exists() for file in (A, B, C)] == [True, False, True]
        with pytest.raises(RunError, match="BENCHD_CACHE_BYTES"):
            await cache.fill([A, B, C], download, print)
        with pytest.raises(SetupError, match="runs here already"):
            Cache(tmp_path, 25)


@pytest.mark.parametrize(
    ("readings", "limit_s", "stages", "warning"),
    [
        ([(None, None)], 60, [], ""),
        ([(80, 0), (60, 90), (60, 5)], 60, ["cool", "fall quiet"], ""),
        ([(80, 0)], 1e-9, [], "still was at 80 °C"),
        ([], 0, [], ""),
    ],
)
async def test_the_wait_ends_when_the_machine_is_ready_or_with_a_warning(readings, limit_s, stages, warning):
    left, told = list(readings), []

    async def read():
        return left.pop(0)

    warnings = await settle(Settings(settle_s=limit_s), read, told.append)
    assert [each.stage.removeprefix("waiting for the machine to ") for each in told] == stages
    assert (left, [warning in each.message for each in warnings]) == ([], [True] if warning else [])
