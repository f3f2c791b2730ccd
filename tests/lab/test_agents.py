"""Real agents, on real Temporal and PostgreSQL, while all goes well."""

import base64
import contextlib
import itertools
import json
import os
import re

import psutil
import pytest

from tests.support import models
from tests.support.lab import ADMIN, QUICK, Lab
from tests.support.server import is_dead, problem, until


@pytest.fixture(scope="module")
def lab(tmp_path_factory, temporal, postgres):
    with contextlib.closing(Lab(tmp_path_factory.mktemp("lab"), temporal, postgres.new_database())) as made:
        made.tokens = {pool: made.token(pool) for pool in ("rack", "desk")}
        seats = ("rack", "a"), ("rack", "b"), ("desk", "c")
        made.agents = {name: made.agent(pool, name, made.tokens[pool]) for pool, name in seats}
        for agent in made.agents.values():
            agent.online()
        yield made


@contextlib.contextmanager
def busy(lab):
    job_id = lab.server.reaches(
        lab.server.submit(model="endless.tflite", pool="desk"), "making its first runs"
    )
    try:
        yield job_id
    finally:
        lab.server.http.post(f"/jobs/{job_id}/cancel")


@pytest.mark.slow
def test_a_hundred_jobs_each_end_once_and_no_machine_runs_two(lab):
    ids = [lab.server.submit(**QUICK, pool="desk" if at % 3 == 0 else "rack") for at in range(100)]
    reports = [lab.server.finished(job_id) for job_id in ids]
    assert {(each["status"], each["attempts"], len(each["result"]["iteration_ms"])) for each in reports} == {
        ("succeeded", 1, 5)
    }
    assert {(each["pool"], each["machine"]["name"]) for each in reports} == {
        ("rack", "a"),
        ("rack", "b"),
        ("desk", "c"),
    }
    for name in "abc":
        spans = sorted(
            (each["started_at"], each["finished_at"]) for each in reports if each["machine"]["name"] == name
        )
        assert all(earlier[1] <= later[0] for earlier, later in itertools.pairwise(spans))
    assert all(lab.server.http.get(f"/jobs/{job_id}/log").text.count("] succeeded") == 1 for job_id in ids)
    assert lab.agents["c"].scene.output().count("fetching") == 1


def test_an_agent_registers_its_devices_and_opens_no_port(lab):
    machine = lab.machines("desk")["c"]
    assert (machine["state"], machine["cpus"]) == ("online", sorted(os.sched_getaffinity(0)))
    assert machine["canary_ms"] > 0 <= machine["load_average_1m"]
    assert any(each["device"] == "CPU" and each["available"] for each in machine["devices"])
    connections = psutil.Process(lab.agents["c"].process.pid).net_connections()
    assert connections
    assert not any(each.status == psutil.CONN_LISTEN for each in connections)
    assert re.search(r"desk: c, .*\n\s*state\s+online", lab.server.command("machines").stdout)


@pytest.mark.slow
def test_every_kind_of_job_runs_on_an_agent(lab):
    server, model = lab.server, "mobilenet.tflite"
    server.put(model, models.networks.mobilenet(int8=False, size=32))

    def run(**job):
        report = server.run(**job, pool="desk")
        assert (report["status"], report["machine"]["name"]) == ("succeeded", "c"), report["error"]
        return report

    profiled = run(model=model, iterations=5, profiling_level="detailed")
    assert len(server.http.get(f"/reports/{profiled['id']}/profile").json()["operators"]) > 10
    sweep = run(**QUICK, sweep={"threads": [1, 2]})["result"]
    assert [len(each["result"]["iteration_ms"]) for each in sweep["runs"]] == [5, 5]
    sides = {"baseline": {"model": "add.tflite"}, "candidate": {"model": model}}
    assert run(kind="compare", **sides, max_time_s=20)["result"]["verdict"] == "regressed"
    scenario = {
        "models": [{"graph": model, "period_ms": 10}],
        "execution_mode": "periodic",
        "running_time_ms": 200,
    }
    live = run(**scenario, schedulers=["round_robin"])
    assert len(server.http.get(f"/reports/{live['id']}/iterations").json()["items"]) == 20
    assert run(**scenario, schedulers=["round_robin"], simulate=True)["result"]["simulated"]
    run(kind="calibrate", models=["add.tflite"])
    assert (
        server.http.post("/predictions", json={"model": "add.tflite", "pool": "desk"}).json()["coverage"] == 1
    )
    assert server.http.get("/costs/rack").json() == {}


def test_a_time_limit_fails_the_job_and_it_is_not_tried_again(lab):
    report = lab.server.run(model="endless.tflite", pool="desk", timeout_s=0.5)
    assert (report["error"]["code"], report["attempts"]) == ("timeout", 1)


def test_cancelling_kills_the_job_and_frees_the_machine(lab):
    with busy(lab) as job_id:
        assert {key: lab.machines("desk")["c"][key] for key in ("state", "job")} == {
            "state": "busy",
            "job": job_id,
        }
        processes, waiting = lab.agents["c"].scene.job_processes(), lab.server.submit(**QUICK, pool="desk")
        assert processes
    assert lab.server.finished(waiting)["status"] == "succeeded"
    assert all(map(is_dead, processes))
    assert lab.server.report(job_id)["status"] == "cancelled"


@pytest.mark.slow
def test_the_most_urgent_job_runs_first_and_a_cancelled_one_loses_its_workflow(lab):
    def waits_for_an_agent(job_id):
        found = lab.temporal.run("workflow", "describe", "-w", job_id, "--namespace", lab.namespace)
        return "benchd.attempt" in found.stdout

    with busy(lab):
        ids = {
            priority: lab.server.submit(**QUICK, pool="desk", priority=priority)
            for priority in (5, 4, 2, 3, 1)
        }
        until(lambda: all(map(waits_for_an_agent, ids.values())))
        lab.server.http.post(f"/jobs/{(cancelled := ids.pop(4))}/cancel")
        until(lambda: not waits_for_an_agent(cancelled))
    assert sorted(ids, key=lambda priority: lab.server.finished(ids[priority])["started_at"]) == [1, 2, 3, 5]


@pytest.mark.slow
def test_a_drained_machine_finishes_its_job_and_takes_no_other_until_it_is_resumed(lab):
    server = lab.server
    with busy(lab) as running:
        assert "draining" in server.command("machines", "drain", "c").stdout
        waiting = server.http.post("/jobs", json=QUICK | {"pool": "desk"}).json()
        assert "lost or draining" in waiting["stage"]
        late = server.run(**QUICK, pool="desk", queue_timeout_s=1)
        assert server.report(running)["status"] == "running"
    assert late["error"]["code"] == "queue_timeout"
    assert "lost or draining" in late["error"]["message"]
    until(lambda: "taking no jobs" in lab.agents["c"].scene.output())
    metrics = server.http.get("/metrics").text
    assert 'benchd_queue_depth{pool="desk"} 1.0' in metrics
    assert 'benchd_machine_state{machine="c",pool="desk",state="draining"} 1.0' in metrics
    assert float(re.search(r'benchd_queue_oldest_wait_seconds\{pool="desk"\} (.+)', metrics)[1]) > 1
    assert server.http.post("/machines/desk/c/resume").json()["state"] == "online"
    assert server.finished(waiting["id"])["attempts"] == 1
    assert "did you mean 'rack/a'" in server.command("machines", "drain", "rack/aa").stderr
    assert "stop its agent" in problem(server.http.delete("/machines/desk/c"), 409)


def test_a_damaged_copy_is_fetched_again_but_a_damaged_original_fails_the_job(lab):
    sha256 = lab.server.put("own.tflite", content := models.networks.mobilenet(int8=True, size=32))["sha256"]
    job = QUICK | {"model": "own.tflite", "pool": "desk"}
    lab.server.result(**job)
    (copy,) = (path for path in lab.agents["c"].cached() if path.name == sha256)
    copy.write_bytes(content[:-1] + b"?")
    lab.server.result(**job)
    assert copy.read_bytes() == content
    copy.unlink()
    (lab.folder / "data" / "files" / sha256[:2] / sha256).write_bytes(content[:-1] + b"?")
    assert lab.server.run(**job)["error"]["code"] == "file_damaged"


@pytest.mark.slow
def test_a_waiter_on_one_server_sees_a_job_end_through_another(lab):
    with contextlib.closing(lab.another_server("second")) as second:
        with busy(lab):
            job_id = second.submit(**QUICK, pool="desk")
            stream = second.http.send(second.http.build_request("GET", f"/jobs/{job_id}/events"), stream=True)
        states = [json.loads(line[5:])["status"] for line in stream.iter_lines() if line.startswith("data:")]
        assert (states[0], states[-1]) == ("queued", "succeeded")
        assert second.finished(lab.server.submit(**QUICK, pool="rack"))["status"] == "succeeded"
        second.process.terminate()
        assert second.process.wait(20) == 0


def test_tokens_are_in_no_log_and_not_in_temporals_history(lab):
    job_id = lab.server.run(**QUICK, pool="desk", name="private-name")["id"]
    history = lab.temporal_says("workflow", "show", "-w", job_id)
    payloads = "".join(base64.b64decode(each).decode() for each in re.findall(r'"data": "([^"]+)"', history))
    assert job_id in payloads
    assert "private-name" not in history + payloads
    logs = [lab.server.output(), *(agent.scene.output() for agent in lab.agents.values())]
    text = "".join([history, payloads, lab.server.http.get(f"/jobs/{job_id}/log").text, *logs])
    assert not any(token in text for token in (ADMIN, *lab.tokens.values()))


def test_an_unknown_pool_is_refused_with_the_known_ones(lab):
    assert "desk, local, rack" in problem(lab.server.http.post("/jobs", json=QUICK | {"pool": "phones"}), 422)


def test_revoking_its_token_stops_an_agent_and_its_job(lab):
    with busy(lab) as job_id:
        processes = lab.agents["c"].scene.job_processes()
        lab.with_store(lambda store: store.tokens.revoke("desk"))
        code, output = lab.agents["c"].ends()
        assert (code, "unknown or revoked" in output, "Traceback" in output) == (2, True, False), output
        assert all(map(is_dead, processes))
        until(lambda: lab.server.report(job_id)["status"] == "queued")
