"""What the tests need from outside the project."""

import contextlib
import os
import shutil
import sys
import tempfile
import uuid
from pathlib import Path

import pytest

from scripts import services

ROOT = Path(__file__).parents[2]
CORPUS = ROOT.parent / "shared" / "data"
BENCHD = str(Path(sys.executable).with_name("benchd"))


def missing(reason):
    (pytest.fail if os.environ.get("REQUIRE_PROGRAMS") else pytest.skip)(reason)


def free_port():
    """Each of pytest's workers has ports of its own, since a port stays unbound while its server starts."""
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    while True:
        port = services.free_port()
        if port // 2 % int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1")) == worker:
            return port


@contextlib.contextmanager
def required():
    try:
        yield
    except FileNotFoundError as error:
        missing(str(error))


class Postgres(services.Postgres):
    """A throwaway cluster."""

    def __init__(self):
        with required():
            folder = Path(tempfile.mkdtemp(prefix="benchd-postgres-"))
            super().__init__(folder, free_port(), options="-F -c timezone=Asia/Seoul")

    def new_database(self):
        self.run("createdb", name := f"test_{uuid.uuid4().hex}")
        return self.url(name)

    def close(self):
        super().close()
        shutil.rmtree(self._folder)
