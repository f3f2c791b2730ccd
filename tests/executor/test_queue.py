import itertools
import signal

import pytest

from tests.support import models
from tests.support.server import is_dead, until

QUICK = {"model": "add.tflite", "iterations": 1}


def test_jobs_start_by_priority_and_then_by_age(server):
    with server.busy():
        ids = [server.submit(**QUICK, priority=priority) for priority in (5, 3, 1, 3)]
    starts = [server.finished(job_id)["started_at"] for job_id in ids]
    assert sorted(range(4), key=starts.__getitem__) == [2, 1, 3, 0]


def test_cancelling_ends_a_queued_job_and_kills_a_running_one(server):
    with server.busy() as running:
        processes, queued = server.job_processes(), server.submit(**QUICK)
        assert server.http.post(f"/jobs/{queued}/cancel").json()["started_at"] is None
    assert server.result(**QUICK)
    assert len(processes) == 2
    until(lambda: all(map(is_dead, processes)))
    for job_id in (queued, running):
        report = server.http.post(f"/jobs/{job_id}/cancel").json()
        assert (report["status"], report["passed"], report["result"]) == ("cancelled", False, None)


def test_a_job_that_cannot_start_in_time_fails(server):
    with server.busy():
        report = server.run(**QUICK, queue_timeout_s=0.1)
    assert (report["status"], report["error"]["code"]) == ("failed", "queue_timeout")


def assert_never_overlap(reports):
    spans = sorted((report["started_at"], report["finished_at"]) for report in reports)
    assert all(earlier[1] <= later[0] for earlier, later in itertools.pairwise(spans))


@pytest.mark.slow
def test_servers_on_one_machine_take_turns(new_server, tmp_path):
    first, second = (new_server(name, lock_file=tmp_path / "lock") for name in "ab")
    second.run(**QUICK)  # It has probed its devices, and is ready to ask for the lock.
    with first.busy():
        many = [first.submit(**QUICK) for _ in range(10)]
        one = second.submit(**QUICK)
        assert second.report(one, wait=0.3)["status"] == "queued"
    reports = [second.finished(one), *map(first.finished, many)]
    assert_never_overlap(reports)
    assert reports[0]["started_at"] < reports[2]["started_at"]


@pytest.mark.slow
def test_servers_on_one_database_run_each_job_once_and_see_each_others(new_server, database_url, tmp_path):
    shared = {"database_url": database_url, "data_dir": tmp_path / "data", "lock_file": tmp_path / "lock"}
    first = new_server("a", **shared)
    with first.busy() as running:
        shared["lock_file"].unlink()  # Even then the second server leaves a live job alone.
        second = new_server("b", **shared)
        ids = [server.submit(**QUICK) for server in (first, second) * 5]
        assert second.report(running, wait=0.3)["attempts"] == 1
        second.http.post(f"/jobs/{running}/cancel")
        reports = [second.finished(job_id) for job_id in ids]
    assert {(report["status"], report["attempts"]) for report in reports} == {("succeeded", 1)}
    assert_never_overlap(reports)


@pytest.mark.slow
def test_the_local_pool_belongs_to_one_host(new_server, postgres):
    database_url = postgres.new_database()
    new_server("a", database_url=database_url, machine_name="one").kill()
    other = new_server("b", start=False, database_url=database_url, machine_name="two")
    refused = other.command("serve", "--port", 0)
    assert refused.returncode == 2
    assert "belongs to the host 'one'" in refused.stderr
    assert other.command("db", "adopt").returncode == 0
    assert other.start().http.get("/readyz").is_success


@pytest.mark.slow
def test_a_stopped_waiter_blocks_nobody_and_a_queued_job_says_who_holds_the_machine(new_server, tmp_path):
    server = new_server("a", lock_file=tmp_path / "lock")
    command = new_server("b", start=False, lock_file=tmp_path / "lock")
    (command.folder / "endless.tflite").write_bytes(models.standard()["endless.tflite"])
    with server.busy():
        command.launch("run", "endless.tflite")
        until(lambda: f"`benchd serve` (process {server.process.pid} " in command.output())
        command.process.send_signal(signal.SIGSTOP)
    assert server.run(**QUICK)["passed"]

    command.process.send_signal(signal.SIGCONT)
    until(lambda: "making its first runs" in command.output())
    command.process.send_signal(signal.SIGSTOP)
    job_id = server.submit(**QUICK)
    stage = until(lambda: server.report(job_id)["stage"])
    assert f"`benchd run` (process {command.process.pid} " in stage
    assert "stopped" in stage
    command.kill()
    assert server.finished(job_id)["passed"]
