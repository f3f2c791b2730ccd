import contextlib

import pytest

from scripts.services import Temporal
from tests.support.programs import free_port, required


@pytest.fixture(scope="module")
def temporal(tmp_path_factory):
    with (
        required(),
        contextlib.closing(Temporal(tmp_path_factory.mktemp("temporal"), free_port())) as service,
    ):
        yield service
