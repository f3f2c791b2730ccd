import subprocess
from pathlib import Path

import pytest

from tests.support.programs import BENCHD

pytestmark = pytest.mark.slow
CONFIG = """
[parameters]
wait = 0
"path.id" = "{id}"
"path.pool" = "local"
"""


def test_no_generated_request_gets_a_server_error(new_server, database_url):
    """`wait` is fixed, as it could hold a request for a day. So is the report, to get its routes past a 404."""
    server = new_server(database_url=database_url, max_writes_per_minute=10**6)
    report = server.run(model="add.tflite", iterations=20, profiling_level="detailed")
    (server.folder / "schemathesis.toml").write_text(CONFIG.format(id=report["id"]))
    options = (
        "--checks not_a_server_error --phases fuzzing --seed 1 --max-examples 12 --generation-database none"
    )
    done = subprocess.run(
        [Path(BENCHD).with_name("schemathesis"), "run", f"{server.url}/openapi.json", *options.split()],
        cwd=server.folder,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-6000:] + server.output()[-3000:]
    assert "Traceback" not in server.output()
