import subprocess
import sys
import time

import psutil
import pytest

from app.host.cpus import measured_cpus
from app.host.machine import LoadMeter


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux pins threads")
def test_the_slowest_cpu_is_left_to_the_server_unless_the_threads_need_it(tmp_path):
    for cpu, khz in enumerate([2_400_000, 2_400_000, 1_800_000]):
        (folder := tmp_path / f"cpu{cpu}" / "cpufreq").mkdir(parents=True)
        (folder / "cpuinfo_max_freq").write_text(f"{khz}\n")
    cpus = frozenset({0, 1, 2})
    assert [measured_cpus(cpus, threads, tmp_path) for threads in (1, 2, 3)] == [{0, 1}, {0, 1}, cpus]


def test_another_process_shows_as_background_load():
    meter = LoadMeter()
    start = time.monotonic()
    subprocess.run([sys.executable, "-c", "import time\nwhile time.process_time() < 0.5: pass"], check=True)
    at_least_pct = 100 * 0.4 / ((time.monotonic() - start) * psutil.cpu_count())
    assert meter.read().cpu_pct >= at_least_pct


def test_a_span_too_short_to_resolve_gives_no_figure(monkeypatch):
    monkeypatch.setattr(time, "monotonic", iter([0, 0.1]).__next__)
    assert LoadMeter().read().cpu_pct is None
