import json
import uuid

import pytest


class Repository:
    """A folder of models, with a tag that keeps its reports apart from those of other tests."""

    def __init__(self, server, folder):
        self.server, self.folder, self.main = server, folder, f"main={uuid.uuid4().hex}"
        self.latest = {"latest": {"tags": dict([self.main.split("=")])}}

    def write(self, name, content):
        (path := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return path

    def command(self, *arguments):
        return self.server.command(*arguments, "--server", self.server.url)

    def answer(self, *arguments, status=0):
        done = self.command(*arguments, "--json")
        assert done.returncode == status, done.stderr + done.stdout[-2000:]
        return json.loads(done.stdout)

    def record(self, *arguments):
        return self.answer("run", *arguments, "--iterations", 2, "--tag", self.main)

    def comparing(self, *arguments):
        """With one pair, so that there is no verdict."""
        return "compare", *arguments, "--baseline-latest", self.main, "--max-time-s", 0.001


@pytest.fixture
def repository(sqlite_server, tmp_path):
    return Repository(sqlite_server, tmp_path)
