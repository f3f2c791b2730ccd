"""Each part of a lab fails in turn, in mid-job."""

import contextlib
import signal

import pytest

from tests.support.lab import QUICK, Lab
from tests.support.programs import Postgres
from tests.support.server import is_dead, until

pytestmark = pytest.mark.slow
SLOW = {"model": "add.tflite", "pool": "rack", "iterations": 20, "warmup": 0, "delay_ms": 100}


@pytest.fixture(scope="module")
def cluster():
    with contextlib.closing(Postgres()) as own:
        yield own


@pytest.fixture(scope="module")
def lab(tmp_path_factory, temporal, cluster):
    folder = tmp_path_factory.mktemp("lab")
    with contextlib.closing(
        Lab(folder, temporal, cluster.new_database(), heartbeat_s=4, max_attempts=2)
    ) as made:
        made.agents = {name: made.agent("rack", name) for name in "ab"}
        for agent in made.agents.values():
            agent.online()
        yield made


def running(lab, job_id, attempt=1):
    """The agent that has it."""

    def started():
        report = lab.server.report(job_id)
        assert not report["finished_at"], report
        return (
            report["attempts"] == attempt and report["stage"] not in (None, "starting") and report["machine"]
        )

    return lab.agents[until(started)["name"]]


def ended_once(lab, job_id):
    report = lab.server.finished(job_id)
    assert report["status"] == "succeeded", report["error"]
    assert len(report["result"]["iteration_ms"]) == report["job"]["iterations"]
    assert lab.server.http.get(f"/jobs/{job_id}/log").text.count("] succeeded") == 1
    return report


def test_the_job_of_a_frozen_agent_runs_elsewhere_and_the_late_result_is_refused(lab):
    agent = running(lab, job_id := lab.server.submit(**SLOW))
    agent.process.send_signal(signal.SIGSTOP)
    try:
        report = ended_once(lab, job_id)
        assert lab.machines("rack")[agent.name]["state"] == "lost"
    finally:
        agent.process.send_signal(signal.SIGCONT)
    assert (report["attempts"], report["machine"]["name"] != agent.name) == (2, True)
    until(lambda: lab.machines("rack")[agent.name]["state"] == "online")
    until(lambda: lab.server.run(**QUICK, pool="rack")["machine"]["name"] == agent.name)
    assert lab.server.report(job_id) == report


def test_a_job_that_loses_each_machine_fails_in_the_end_and_the_agents_come_back(lab):
    job_id = lab.server.submit(model="endless.tflite", pool="rack")
    for attempt in (1, 2):
        agent = running(lab, job_id, attempt)
        processes = agent.scene.descendants()
        agent.scene.kill()
        until(lambda processes=processes: all(map(is_dead, processes)))
    for agent in lab.agents.values():
        agent.start()
    report = lab.server.finished(job_id)
    assert (report["error"]["code"], report["attempts"]) == ("interrupted", 2)
    for agent in lab.agents.values():
        agent.online()
    ended_once(lab, lab.server.submit(**QUICK, pool="rack"))


def test_a_job_outlives_its_server(lab):
    ids = [lab.server.submit(**SLOW) for _ in range(3)]
    until(lambda: lab.server.report(ids[0])["progress"])
    lab.server.kill()
    lab.server.start()
    assert [ended_once(lab, job_id)["attempts"] for job_id in ids] == [1, 1, 1]


def test_a_job_outlives_the_database(lab, cluster):
    agent = running(lab, job_id := lab.server.submit(**SLOW))
    cluster.stop()
    until(lambda: not agent.scene.job_processes())
    cluster.start()
    until(lambda: lab.server.http.get("/readyz").is_success)
    assert ended_once(lab, job_id)["attempts"] == 1


def test_without_temporal_a_running_job_ends_and_a_new_one_waits_and_says_so(lab):
    running(lab, first := lab.server.submit(**SLOW))
    lab.temporal.close()
    try:
        second = lab.server.submit(**QUICK, pool="rack")
        until(lambda: "Temporal" in (lab.server.report(second)["stage"] or ""))
        assert "benchd_temporal_up 0.0" in lab.server.http.get("/metrics").text
        assert ended_once(lab, first)["attempts"] == 1
    finally:
        lab.temporal.start()  # Other files use it too.
    assert ended_once(lab, second)["attempts"] == 1


def test_a_stopped_agent_gives_its_job_back_and_can_be_forgotten(lab):
    agent = running(lab, job_id := lab.server.submit(**SLOW))
    agent.process.terminate()
    assert agent.ends()[0] == 0
    assert ended_once(lab, job_id)["attempts"] == 2
    assert "the agent was stopped" in lab.server.http.get(f"/jobs/{job_id}/log").text
    assert lab.server.http.delete(f"/machines/rack/{agent.name}").json()["state"] == "lost"
    assert agent.name not in lab.machines("rack")
