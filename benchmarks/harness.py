"""What the benchmarks share: a real server, models, and ratios."""

import contextlib
import os
import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from benchd import Client, ScenarioResult

PROGRAMS = Path(sys.executable).parent
MODELS = Path(os.environ.get("MODELS", Path(__file__).parents[2] / "shared" / "data" / "models"))


def model(name: str) -> Path:
    if not (MODELS / name).is_file():
        sys.exit(f"{name} is not in {MODELS}; set MODELS to its folder (docs/performance.md has its source)")
    return MODELS / name


@contextlib.contextmanager
def server(**settings: str) -> Iterator[Client]:
    """`benchd serve` on SQLite, in a process and a data directory of its own."""
    with tempfile.TemporaryDirectory() as folder:
        environment = {name: value for name, value in os.environ.items() if not name.startswith("BENCHD_")}
        with subprocess.Popen(
            [PROGRAMS / "benchd", "serve", "--port", "0"],
            env={**environment, "BENCHD_DATA_DIR": folder, **settings},
            stderr=subprocess.PIPE,
            text=True,
        ) as process:
            assert process.stderr
            try:
                address = re.match(
                    r"Serving on (http://127\.0\.0\.1:\d+) ", said := process.stderr.readline()
                )
                if not address:
                    sys.exit(f"the server did not start: {said}")
                with Client(address[1]) as client:
                    yield client
            finally:
                process.terminate()
                process.communicate()


def print_ratio(
    what: str, unit: str, ours: Sequence[float], theirs: Sequence[float], peer: str, target: str
) -> float:
    """The rounds are paired, so the ratio is the median of each round's own."""
    ratios = [mine / other for mine, other in zip(ours, theirs, strict=True)]
    low, ratio, high = statistics.quantiles(ratios, n=4)
    print(
        f"{what}: benchd {statistics.median(ours):.4g} {unit}, {peer} {statistics.median(theirs):.4g} {unit};"
        f" ratio {ratio:.3f} (quartiles {low:.3f} to {high:.3f}, {len(ratios)} rounds); target: {target}"
    )
    return ratio


def scenario(client: Client, **job: Any) -> ScenarioResult:
    report = client.run(job)
    assert isinstance(report.result, ScenarioResult), report.reason()
    return report.result
