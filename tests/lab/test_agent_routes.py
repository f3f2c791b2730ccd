"""The agents' routes, called by hand, on a lab that runs on SQLite."""

import contextlib
import uuid

import numpy as np
import pytest

from app.host.machine import describe_machine
from app.lab import wire
from app.messages import Outcome
from benchd import Notice
from tests.support.lab import QUICK, Lab, bearer
from tests.support.server import codes, problem, until

pytestmark = pytest.mark.slow
FAILURE = wire.pack(Outcome(error=Notice(code="load_failed", message="no")), b"said the model\n")


@pytest.fixture(scope="module")
def lab(tmp_path_factory, temporal):
    with contextlib.closing(Lab(tmp_path_factory.mktemp("lab"), temporal, max_attempts=2)) as made:
        yield made


class Hand:
    """An agent that does only what it is told."""

    def __init__(self, lab, pool, name="m", token=None, **facts):
        self.lab, self.pool, self.token, self.session = lab, pool, token or lab.token(), uuid.uuid4().hex
        machine = describe_machine(name, pool, {0}).model_dump(mode="json")
        self.facts = machine | {"runtimes": [], "devices": [], "probed_at": "2026-01-01T00:00:00Z", **facts}
        self.joined = self.call("PUT", "", json=self.facts)

    def call(self, method, route, protocol=wire.PROTOCOL, token=None, **options):
        headers = bearer(token or self.token) | {wire.PROTOCOL_HEADER: str(protocol)}
        return self.lab.server.http.request(
            method, f"/agents/{self.session}{route}", headers=headers, **options
        )

    def offered(self, job_id=None):
        job_id = job_id or self.lab.server.submit(**QUICK, pool=self.pool)
        ticket = until(lambda: self.lab.rows(f"SELECT ticket FROM jobs WHERE id = '{job_id}'")[0].ticket)
        return job_id, f"/attempts/{job_id}/{ticket}"

    def claimed(self):
        job_id, route = self.offered()
        self.call("PUT", route).raise_for_status()
        return job_id, route


def test_a_lab_needs_tokens_even_on_loopback(new_server, temporal):
    server = new_server(start=False, temporal_address=temporal.address, run_jobs="false").start()
    assert server.http.get("/jobs").status_code == 401
    assert "Admin token" in server.output()


def test_a_token_reaches_only_its_own_pool_and_only_the_files_of_the_job_in_hand(lab):
    ours, theirs = Hand(lab, "ours"), Hand(lab, "theirs")
    assert "serves the pool 'ours'" in problem(Hand(lab, "theirs", "other", ours.token).joined, 403)
    job_id, route = theirs.offered()
    assert ours.call("PUT", route).status_code == 409
    assert theirs.call("PUT", route, token=ours.token).status_code == 403
    own, foreign = (
        lab.server.http.get(f"/models/{name}.tflite").json()["sha256"] for name in ("add", "endless")
    )
    assert theirs.call("GET", f"{route}/files/{own}").status_code == 409
    assert theirs.call("PUT", route).json()["job"]["model"] == f"sha256:{own}"
    assert [theirs.call("GET", f"{route}/files/{each}").status_code for each in (own, foreign)] == [200, 409]
    assert ours.call("GET", f"{route}/files/{own}").status_code == 409
    assert ours.call("PUT", f"{route}/result", content=FAILURE).status_code == 409
    assert lab.server.report(job_id)["status"] == "running"


def test_a_claim_may_be_repeated_but_a_result_is_taken_once(lab):
    one, other = Hand(lab, "twice", "one"), Hand(lab, "twice", "other")
    job_id, route = one.claimed()
    assert [hand.call("PUT", route).status_code for hand in (one, other)] == [200, 409]
    one.call("POST", f"{route}/progress", params={"fraction": 0.5, "stage": "thinking"}, content=b"half\n")
    assert lab.server.report(job_id)["stage"] == "thinking"
    assert [one.call("PUT", f"{route}/result", content=FAILURE).status_code for _ in "12"] == [204, 409]
    log = lab.server.http.get(f"/jobs/{job_id}/log").text
    assert (log.count("half"), log.count("said the model"), lab.server.report(job_id)["attempts"]) == (
        1,
        1,
        1,
    )


def test_a_superseded_attempt_changes_nothing_and_faults_are_bounded(lab):
    hand = Hand(lab, "late")
    job_id, first = hand.claimed()
    assert lab.with_store(lambda store: store.tickets.issue(job_id, "next"))
    for method, step, body in (
        ("PUT", "/result", FAILURE),
        ("POST", "/release", b"{}"),
        ("PUT", "", b""),
        ("GET", "", b""),
    ):
        assert hand.call(method, first + step, content=body).json()["code"] == "superseded"
    hand.call("PUT", second := hand.offered(job_id)[1]).raise_for_status()
    hand.call("POST", f"{second}/release", json={"message": "the disk is full"}).raise_for_status()
    assert lab.server.report(job_id)["error"]["message"].startswith(
        "the disk is full (the last of 2 attempts)"
    )


def test_a_machine_that_claims_a_job_has_given_up_its_last(lab):
    hand = Hand(lab, "forgetful")
    ids = [hand.claimed()[0] for _ in range(2)]
    assert [lab.server.report(job_id)["status"] for job_id in ids] == ["queued", "running"]


def test_an_unreadable_result_is_refused_and_the_attempt_goes_on(lab):
    job_id, route = (hand := Hand(lab, "garbled")).claimed()
    for body in (b"", b"junk", FAILURE[:-30], wire.pack(Outcome(samples={"x": np.ones(2)}), b"")):
        assert "cannot be read" in problem(hand.call("PUT", f"{route}/result", content=body), 422)
    assert lab.server.report(job_id)["status"] == "running"


def test_a_machine_that_differs_from_its_pool_is_named_on_its_reports(lab):
    hands = [Hand(lab, "mixed", name, canary_ms=ms) for name, ms in (("a", 1.0), ("b", 1.1), ("slow", 2.0))]
    hands.append(Hand(lab, "mixed", "big", cores=64))
    found = lab.machines("mixed")
    assert {name: codes(each) for name, each in found.items()} == {
        "a": set(), "b": set(), "slow": {"canary_differs"}, "big": {"hardware_differs"},
    }  # fmt: skip
    assert "its number of cores is 64, not 1" in found["big"]["warnings"][0]["message"]
    job_id, route = (slow := hands[2]).offered()
    assert slow.call("PUT", route).json()["wants_canary"]
    slow.call("PUT", f"{route}/result", content=FAILURE)
    assert codes(lab.server.report(job_id)) == {"canary_differs"}
    slow.call("POST", "/pulse", json={"canary_ms": 1.05, "temperature_c": 41})
    assert {key: lab.machines("mixed")["slow"][key] for key in ("warnings", "temperature_c")} == {
        "warnings": [], "temperature_c": 41,
    }  # fmt: skip


def test_a_name_is_one_agents_until_that_leaves(lab):
    job_id, _ = (first := Hand(lab, "named")).claimed()
    assert "--name" in problem(Hand(lab, "named").joined, 409)
    first.call("DELETE", "")
    assert Hand(lab, "named").joined.is_success
    assert lab.server.report(job_id)["status"] == "queued"
    assert first.call("POST", "/pulse", json={}).json()["code"] == "not_joined"


@pytest.mark.parametrize(
    ("pool", "name"), [("Local", "m"), ("a/b", "m"), ("p", ".."), ("p", "a\0"), ("p" * 201, "m")]
)
def test_a_name_that_will_not_do_is_refused(lab, pool, name):
    assert Hand(lab, pool, name).joined.json()["code"] == "invalid_name"


def test_an_agent_of_another_age_is_told_what_to_upgrade(lab):
    hand = Hand(lab, "aged")
    assert "upgrade the agent" in problem(
        hand.call("PUT", "", wire.OLDEST_PROTOCOL - 1, json=hand.facts), 409
    )
    assert "upgrade the server" in problem(hand.call("PUT", "", wire.PROTOCOL + 1, json=hand.facts), 409)


def test_an_agent_ends_with_the_cause_if_the_server_runs_no_lab(sqlite_server):
    done = sqlite_server.command("agent", "--server", sqlite_server.url, "--token", "any", "--pool", "rack")
    assert (done.returncode, "BENCHD_TEMPORAL_ADDRESS" in done.stderr) == (2, True)


def test_a_scenario_is_held_against_the_pools_cpus(lab):
    Hand(lab, "wide", cpus=[100, 101])
    job = {"models": [{"graph": "add.tflite"}], "execution_mode": "stream", "schedulers": ["round_robin"]}
    job |= {"pool": "wide", "running_time_ms": 100, "workers": [{"device": "NPU", "emulate": {}}]}
    assert lab.server.http.post("/jobs", json=job | {"cpu_masks": [101]}).status_code == 202
    assert "choose from [100, 101]" in problem(
        lab.server.http.post("/jobs", json=job | {"cpu_masks": [0]}), 422
    )
