import pytest

from app.settings import Settings
from app.store import open_store


@pytest.fixture
async def store(tmp_path, database_url):
    async with open_store(Settings(data_dir=tmp_path, database_url=database_url)) as opened:
        yield opened


@pytest.fixture
def command(sqlite_server):
    """Runs `benchd` against the shared server, and checks its exit code."""

    def run(*arguments, exits=0):
        done = sqlite_server.command(*arguments, BENCHD_URL=sqlite_server.url)
        assert done.returncode == exits, done.stdout + done.stderr
        return done

    return run
