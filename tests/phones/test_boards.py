"""The commands and a lab, with the worker: on the board, and on a stand-in phone."""

import contextlib
import json
import os
from importlib.metadata import version

import pytest

from app.models.tflite import networks
from app.targets.remote.worker import wire
from app.targets.remote.worker.libraries import libraries_for
from app.targets.remote.worker.workers import RemoteWorkers
from tests.support import ggufs, models
from tests.support.lab import Agent, Lab
from tests.support.phones import Desk, program
from tests.support.server import codes, problem, until

STREAM = {"models": [{"graph": "short.tflite"}], "execution_mode": "stream", "running_time_ms": 100}


@pytest.fixture
def place(new_server, board):
    place = new_server(start=False)
    place.environment |= board.environment
    board.share_builds(place.data_dir)
    (place.folder / "short.tflite").write_bytes(networks.conv_chain(4))
    return place


def printed(place, *arguments):
    done = place.command(*arguments, "--json")
    assert done.returncode == 0, done.stderr + done.stdout
    return json.loads(done.stdout)


def verdicts(done):
    return [(line[7:19].strip(), line[:7].strip()) for line in done.stdout.splitlines()]


def test_the_check_of_a_board_reports_each_step_and_a_named_device_must_work(place, board):
    (place.folder / "devices.json").write_text(
        '{"board": {"devices": {"npu": {"provider": "NoSuchProvider"}}}}'
    )
    done = place.command("board", board.address, BENCHD_DEVICES="devices.json")
    found = [each for each in verdicts(done) if each[0] != "GPU"]
    assert found == [
        *((step, "ok") for step in ("device file", "connection", "build", "storage", "start", "sensors")),
        *(("litert", "ok"), ("CPU", "ok"), ("NPU", "absent")),
        *(("onnxruntime", "ok"), ("CPU", "ok"), ("NPU", "FAILED")),
        *(("CPU mask", "ok"), ("cancelling", "ok")),
    ], done.stdout + done.stderr
    assert "name a `delegate`" not in done.stdout  # The device file would refuse it.
    assert (done.returncode, version("onnxruntime") in done.stdout, board.workers()) == (3, True, [])


def test_the_check_of_cancelling_sees_its_own_processes_and_no_others(place, board, tmp_path):
    """Another user's worker has the same name. The wrapper leaves a process with the worker's arguments behind."""
    (other := tmp_path / "other.json").write_text(
        json.dumps({"board": {"folder": str(board.home / "other")}})
    )
    stray = board.home / "stray"
    leaving = f'sh -c "while [ -e {stray} ]; do sleep 1; done" "$@" </dev/null >/dev/null 2>&1 & exec "$@"'
    (place.folder / "leaving.json").write_text(
        json.dumps({"board": {"wrapper": ["sh", "-c", leaving, "sh"]}})
    )
    with RemoteWorkers(board.remote_setup(tmp_path, devices=other), None, {}) as workers:
        workers.link.ask(wire.Command.CLOCK)
        assert verdicts(place.command("board", board.address))[-1] == ("cancelling", "ok")
    stray.touch()
    done = place.command("board", board.address, BENCHD_DEVICES="leaving.json")
    stray.unlink()
    assert (verdicts(done)[-1], "outlives its link" in done.stdout) == (("cancelling", "FAILED"), True)


def test_the_check_refuses_a_device_file_that_a_job_would_refuse(place, board):
    (place.folder / "devices.json").write_text('{"boards": {"folder": "elsewhere"}}')
    done = place.command("board", board.address, BENCHD_DEVICES="devices.json")
    assert (done.returncode, verdicts(done)) == (3, [("device file", "FAILED")])


def test_a_scenario_runs_on_the_boards_clusters_and_is_then_simulated_with_the_board_unplugged(place, board):
    cpus = sorted(os.sched_getaffinity(0))
    board.set_clusters(dict.fromkeys(cpus, 1_000_000) | {cpus[-1]: 2_000_000})
    config = STREAM | {"schedulers": ["round_robin"], "workers": [{"device": "CPU", "cpu_masks": "BIG"}]}
    (place.folder / "config.json").write_text(json.dumps(config))
    files = "config.json", "short.tflite", "--ssh", board.relayed_address
    real = printed(place, "run", *files)
    assert (real["pool"], real["machine"]["link"], real["machine"]["measured_by"]) == (
        "ssh-127.0.0.1",
        "ssh",
        "worker",
    )
    assert real["result"]["workers"][0]["cpus"] == cpus[-1:]
    assert "give --ssh" in place.command("rerun", real["id"]).stderr
    board.relay.is_refusing = True
    assert printed(place, "run", *files, "--simulate")["result"]["workers"][0]["cpus"] == cpus[-1:]
    assert {report["status"] for report in printed(place, "rank", *files)} == {"succeeded"}
    done = place.command("run", *files)
    assert (done.returncode, "cannot be reached" in done.stderr) == (2, True)


def test_a_phone_gets_the_worker_from_the_ndk_if_the_device_file_asks(place, board, tmp_path):
    desk = Desk(tmp_path / "desk")
    phone = desk.attach("A1")
    phone.set("thermalservice", "Thermal Status: 0\nHAL Ready: false\n")
    place.environment |= desk.environment
    place.environment.pop("ANDROID_NDK_HOME", None)
    job = "run", "short.tflite", "--adb", "A1", "--cpu-masks", "BIG", "--iterations", 20
    assert 'add "worker": true' in place.command(*job, "--cold").stderr
    keys = {
        "worker": True,
        "libraries": [str(libraries_for(board.remote_setup(tmp_path), "litert").files[0])],
    }
    desk.configure(**keys)
    assert "name its folder as `ndk`" in place.command(*job).stderr
    # It stands in for the NDK's compiler, and builds for this computer.
    clang = '#!/bin/sh\n[ "$1" = --target=x86_64-linux-android26 ] && shift && exec cc "$@" -O0'
    program(desk.folder / "ndk/toolchains/llvm/prebuilt/linux-x86_64/bin/clang", clang)
    desk.configure(**keys, ndk="ndk")
    report = printed(place, *job)
    result, machine = report["result"], report["machine"]
    assert (len(result["iteration_ms"]), result["cpus"], phone.runs) == (20, phone.cpus[1:], [])
    assert (machine["link"], machine["measured_by"], machine["temperature_c"]) == ("adb", "worker", 30.1)
    assert ("no_chip_temperature" in codes(report), machine["unavailable"]) == (True, ["throttling_check"])


def test_in_a_lab_a_job_whose_link_drops_runs_again_and_what_the_worker_lacks_is_refused(
    temporal, board, tmp_path
):
    with contextlib.closing(Lab(tmp_path, temporal, heartbeat_s="4")) as lab:
        agent, server = Agent(lab, "boards", "pi", lab.token()), lab.server
        agent.scene.environment |= board.environment
        board.share_builds(agent.scene.data_dir)
        with contextlib.closing(agent.scene):
            agent.start("--ssh", board.relayed_address).online()
            machine = lab.machines("boards")["pi"]
            assert machine["canary_ms"] > 0
            assert {each["runtime"] for each in machine["devices"] if each["available"]} == {
                "litert",
                "onnxruntime",
            }
            server.put("stateful.tflite", models.wears_out(100))
            server.put("m.gguf", ggufs.decoder())
            job = {"model": "add.tflite", "pool": "boards"}
            for said, fields in {
                "times only the model": {"pipeline": {}},
                "cannot clear": {"model": "stateful.tflite", "reset_state": True},
                "no llama.cpp on a phone or a board": {"model": "m.gguf"},
                "is a Python module": {"runtime": "tflite-runtime"},
                "LITTLE is not usable": {"sweep": {"cpu_masks": ["ALL", "LITTLE"]}},
            }.items():
                assert said in problem(server.http.post("/jobs", json=job | fields), 422)
            job_id = server.submit(**job, iterations=30, delay_ms=100)
            until(lambda: "measuring" in (server.report(job_id)["stage"] or "") and board.workers())
            board.relay.cut()
            report = server.finished(job_id)
            assert (report["status"], report["attempts"]) == ("succeeded", 2), report["error"]
            assert "dropped its connection" in server.http.get(f"/jobs/{job_id}/log").text
            until(lambda: not board.workers())
