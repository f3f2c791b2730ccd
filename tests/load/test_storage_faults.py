"""A full disk, and a stored file or a database that is damaged."""

import asyncio
import contextlib
import os
import pwd
import shutil
import sqlite3
import subprocess
import tempfile
import uuid
from pathlib import Path

import pytest

from app.errors import ServiceError
from app.settings import Settings
from app.store import open_store
from tests.support import models
from tests.support.server import problem, until

JOB = {"model": "add.tflite", "iterations": 3}


@pytest.fixture
def small_disk(tmp_path):
    (folder := tmp_path / "disk").mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=8m", "small", folder], capture_output=True
    ).returncode:
        pytest.skip("only root may mount a small disk")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def test_on_a_full_disk_writes_are_refused_and_a_result_waits_for_room(small_disk, new_server):
    server = new_server(start=False)
    server.data_dir.symlink_to(small_disk)
    server.start().put("add.tflite", models.add())
    assert "disk is full" in problem(server.http.put("/files/large", content=bytes(9 * 2**20)), 507)
    earlier = server.run(**JOB)
    job_id = server.reaches(server.submit(**JOB, delay_ms=600), "measuring")
    with pytest.raises(OSError, match="No space"):
        (filler := small_disk / "filler").write_bytes(bytes(9 * 2**20))
    until(lambda: not server.job_processes())
    assert "disk is full" in problem(server.http.post("/jobs", json=JOB), 507)
    assert (server.report(earlier["id"]), server.report(job_id)["status"]) == (earlier, "running")
    filler.unlink()
    assert (server.finished(job_id)["passed"], server.report(job_id)["attempts"]) == (True, 1)
    assert (len(server.stored_files()), len(server.http.get("/jobs").json()["items"])) == (1, 2)


def test_a_damaged_model_is_never_measured_and_the_command_uploads_it_again(new_server):
    server = new_server()
    sha256 = server.put("chain.tflite", content := models.standard()["conv_chain_10.tflite"])["sha256"]
    (path,) = (each for each in server.stored_files() if each.name == sha256)
    path.write_bytes(content[:5000] + bytes([content[5000] ^ 1]) + content[5001:])
    assert server.run(model="chain.tflite", iterations=1)["error"]["code"] == "file_damaged"
    (server.folder / "chain.tflite").write_bytes(content)
    assert server.command("run", "chain.tflite", "--iterations", 1, "--server", server.url).returncode == 0
    assert path.read_bytes() == content


def test_a_damaged_database_is_named_as_the_cause(new_server):
    server = new_server()
    job_id = server.run(**JOB)["id"]
    server.process.terminate()
    server.process.wait(30)
    path = server.data_dir / "benchd.db"
    with contextlib.closing(sqlite3.connect(path)) as database:
        ((page,),) = database.execute("SELECT rootpage FROM sqlite_master WHERE name = 'samples'")
        ((page_bytes,),) = database.execute("PRAGMA page_size")
    with path.open("r+b") as file:
        file.seek((page - 1) * page_bytes)
        file.write(bytes(page_bytes))
    assert "restore" in problem(server.start().http.get(f"/reports/{job_id}/iterations"), 503)
    assert server.http.get(f"/jobs/{job_id}").json()["passed"]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can leave files for another user")
@pytest.mark.parametrize("left", ["files/2c", "scratch", "scratch.lock", "migration.lock", "benchd.db"])
def test_what_root_left_in_the_data_directory_is_named_with_the_fix(left):
    async def upload():
        async with open_store(Settings(data_dir=folder)) as store:
            with store.files.receive() as file:
                await file.write(b"foo")
                await file.flush()
                await store.files.keep(file)
            await store.pools.add(uuid.uuid4().hex)

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        asyncio.run(upload())
        for path in {folder, *folder.rglob("*")} - {folder / left}:
            shutil.chown(path, "nobody")
        with as_nobody(), pytest.raises(ServiceError, match=f"sudo chown -R nobody {folder / left}"):
            asyncio.run(upload())


@contextlib.contextmanager
def as_nobody():
    os.seteuid(pwd.getpwnam("nobody").pw_uid)
    try:
        yield
    finally:
        os.seteuid(0)
