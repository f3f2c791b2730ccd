import json
import os
import re
import signal
import subprocess

import numpy as np
import psutil
import pytest

from tests.support import models
from tests.support.programs import BENCHD, ROOT, free_port
from tests.support.server import until


@pytest.fixture
def run(sqlite_server, tmp_path):
    (tmp_path / "m.tflite").write_bytes(models.add())
    return lambda *arguments: sqlite_server.command("run", *arguments, BENCHD_URL=sqlite_server.url)


def test_flags_become_job_fields(run, tmp_path):
    flags = (
        "--threads 2 --iterations 7 --name nightly --tag a=b --budget p95_ms=500 --shape x=3,8 --batch-axis 0"
    )
    done = run(tmp_path / "m.tflite", *flags.split(), "--json")
    report = json.loads(done.stdout)
    result = report["result"]
    assert (done.returncode, report["name"], report["tags"]) == (0, "nightly", {"a": "b"})
    assert (result["threads"], len(result["iteration_ms"]), result["items_per_iteration"]) == (2, 7, 3)
    assert report["budgets"][0]["limit"] == 500
    assert "nightly: succeeded" in done.stderr


def test_the_text_has_a_table_and_a_histogram_and_keeps_markup_as_text(run, sqlite_server, tmp_path):
    text = run(
        tmp_path / "m.tflite", "--name", "[/bold] :smile:", "--tag", "k=[red]", "--iterations", 300
    ).stdout
    assert all(part in text for part in ("[/bold] :smile:", "k=[red]", "p95", "PASSED"))
    assert sum(int(line.split()[-1]) for line in text.splitlines() if " ms " in line[5:15]) == 300
    job_id = text.splitlines()[0].split()[-1]
    assert sqlite_server.command("report", job_id, "--server", sqlite_server.url).stdout == text


@pytest.mark.parametrize(
    ("flags", "code", "said"),
    [
        ("--budget p50_ms=1e-9", 1, "MISSED"),
        ("--budget p50=1", 2, "did you mean 'p50_ms'"),
        ("--tag branch", 2, "key=value"),
        ("--pool local --pool nowhere", 2, "no pool 'nowhere'"),
        ("--format pdf", 2, "unknown format"),
        ("--device DSP", 3, "DSP"),
        (f"--server 127.0.0.1:{free_port()}", 3, "no answer"),
    ],
    ids=lambda value: str(value)[:14],
)
def test_the_exit_code_follows_the_outcome(run, tmp_path, flags, code, said):
    done = run(tmp_path / "m.tflite", *flags.split())
    assert done.returncode == code
    assert said in done.stdout + done.stderr
    assert "Traceback" not in done.stderr


def test_two_models_of_one_name_are_kept_apart(run, tmp_path):
    (tmp_path / "other").mkdir()
    (tmp_path / "other" / "m.tflite").write_bytes(models.add([1, 9]))
    reports = json.loads(run(tmp_path / "m.tflite", tmp_path / "other" / "m.tflite", "--json").stdout)
    assert [report["result"]["shapes"][0]["shape"] for report in reports] == [[1, 8], [1, 9]]


def test_a_job_file_finds_its_files_beside_it(run, tmp_path):
    np.save(tmp_path / "x.npy", np.zeros((5, 8), np.float32))
    job = {"model": "/data/local/tmp/m.tflite", "inputs": {"x": {"file": "x.npy"}}, "tags": {"a": "1"}}
    (tmp_path / "job.JSON").write_text(json.dumps(job))
    report = json.loads(run(tmp_path / "job.JSON", "--tag", "b=2", "--json").stdout)
    assert (report["name"], report["tags"]) == ("m.tflite", {"a": "1", "b": "2"})
    assert report["result"]["shapes"][0]["shape"] == [5, 8]


def test_a_model_that_the_job_file_does_not_name_is_not_ignored(run, tmp_path):
    (tmp_path / "job.json").write_text('{"model": "add.tflite"}')
    done = run(tmp_path / "job.json", tmp_path / "m.tflite")
    assert done.returncode == 2
    assert "no job names this file" in done.stderr


@pytest.mark.parametrize("config", sorted((ROOT / "configs").glob("*.json")), ids=lambda path: path.name)
@pytest.mark.slow
def test_each_example_job_passes(run, config):
    done = run(config)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_model_that_a_scenario_names_twice_has_two_rows_told_apart(run, tmp_path):
    job = {"models": [{"graph": "m.tflite"}] * 2, "execution_mode": "stream", "running_time_ms": 50}
    (tmp_path / "job.json").write_text(json.dumps(job | {"schedulers": ["round_robin"]}))
    done = run(tmp_path / "job.json")
    assert re.findall(r"m\.tflite #(\d)", done.stdout) == ["0", "1"], done.stdout + done.stderr


def test_stopping_the_command_cancels_its_job(sqlite_server, tmp_path):
    (tmp_path / "stopped.tflite").write_bytes(models.endless())

    def jobs(status):
        return sqlite_server.http.get("/jobs", params={"name": "stopped.tflite", "status": status}).json()[
            "items"
        ]

    command = [BENCHD, "run", tmp_path / "stopped.tflite", "--server", sqlite_server.url]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        process.stderr.readline()
        process.send_signal(signal.SIGTERM)
    assert process.returncode == 130
    assert until(lambda: jobs("cancelled"))


@pytest.mark.slow
def test_ctrl_c_while_a_private_server_starts_leaves_no_process(tmp_path):
    (tmp_path / "m.tflite").write_bytes(models.endless())
    environment = os.environ | {"BENCHD_DATA_DIR": str(tmp_path / "data")}
    # A shell's background jobs ignore SIGINT, and so do their children.
    command = ["env", "--default-signal=INT", BENCHD, "run", tmp_path / "m.tflite"]
    with psutil.Popen(command, env=environment) as process:
        loading = until(lambda: [each for each in process.children() if each.cpu_times().user > 0.05])
        process.send_signal(signal.SIGINT)
    assert process.returncode == 130
    assert not any(each.is_running() for each in loading)


@pytest.mark.slow
def test_a_private_server_runs_only_its_own_job_and_keeps_the_report(new_server):
    server = new_server(run_jobs="false")
    waiting = server.submit(model="add.tflite")
    server.kill()
    server.command("token", "create", "ci", "--scope", "read")
    (server.folder / "m.tflite").write_bytes(models.add())
    report = json.loads(server.command("run", "m.tflite", "--json").stdout)
    assert report["passed"]
    assert json.loads(server.command("report", report["id"], "--json").stdout) == report
    unfinished = server.command("report", waiting)
    assert unfinished.returncode == 4
    assert "QUEUED" in unfinished.stdout


def test_a_model_that_was_not_built_is_not_replaced_by_an_old_upload(run, tmp_path):
    (tmp_path / "job.json").write_text('{"model": "build/add.tflite"}')
    done = run(tmp_path / "job.json")
    assert done.returncode == 2
    assert "there is no file 'build/add.tflite'" in done.stderr


@pytest.mark.slow
@pytest.mark.newest
def test_a_reader_that_stops_early_does_not_change_the_exit_code(sqlite_server):
    command = [
        BENCHD,
        "report",
        sqlite_server.run(model="add.tflite")["id"],
        "--json",
        "--server",
        sqlite_server.url,
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.close()
    assert process.returncode == 0
