import contextlib
import shutil
import subprocess

import pytest
from hypothesis import settings

from scripts.services import Temporal
from tests.support import models
from tests.support.programs import CORPUS, ROOT, Postgres, free_port, missing, required
from tests.support.server import Server

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")
DATABASES = ["sqlite", "postgres"]


def pytest_runtest_setup(item):
    if item.get_closest_marker("corpus") and not CORPUS.is_dir():
        pytest.skip("../shared/data is absent")


@pytest.fixture(scope="session")
def postgres():
    with contextlib.closing(Postgres()) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def temporal(tmp_path_factory):
    with (
        required(),
        contextlib.closing(Temporal(tmp_path_factory.mktemp("temporal"), free_port())) as service,
    ):
        yield service


@pytest.fixture(scope="session")
def delegate(tmp_path_factory):
    if not shutil.which("cc"):
        missing("there is no C compiler")
    library = tmp_path_factory.mktemp("delegate") / "libadder.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, ROOT / "tests/support/delegate.c"], check=True)
    return library


def new_database(request):
    return request.getfixturevalue("postgres").new_database() if request.param == "postgres" else None


@pytest.fixture(params=DATABASES)
def database_url(request):
    """An empty database of each kind. None stands for SQLite in the data directory."""
    return new_database(request)


def stocked(server):
    for name, content in models.standard().items():
        server.put(name, content)
    return server


@pytest.fixture(scope="session", params=DATABASES)
def server(request, tmp_path_factory):
    """A server on each database, shared between tests, with the standard models."""
    folder = tmp_path_factory.mktemp("server")
    with contextlib.closing(Server(folder, database_url=new_database(request))) as shared:
        yield stocked(shared.start())


@pytest.fixture(scope="session")
def sqlite_server(tmp_path_factory):
    """One shared server, for tests in which the database plays no part."""
    with contextlib.closing(Server(tmp_path_factory.mktemp("bench"))) as shared:
        yield stocked(shared.start())


@pytest.fixture
def new_server(tmp_path):
    """Makes servers of the test's own. With `start=False` it only sets the scene for commands."""
    with contextlib.ExitStack() as stack:

        def make(folder="server", start=True, **settings):
            made = stack.enter_context(contextlib.closing(Server(tmp_path / folder, **settings)))
            if start:
                made.start()
                for name in ("add.tflite", "endless.tflite"):
                    made.put(name, models.standard()[name])
            return made

        yield make
