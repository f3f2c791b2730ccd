import pytest

from tests.support.kernel import Kernel


@pytest.fixture
def kernel(tmp_path):
    with Kernel(tmp_path / "kernel") as simulated:
        yield simulated
