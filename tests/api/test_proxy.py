"""benchd behind real nginx, with the config that it ships."""

import contextlib
import hashlib
import json
import random
import re

import pytest

import benchd
from tests.support import models
from tests.support.lab import ADMIN, QUICK, Lab, bearer
from tests.support.nginx import Nginx
from tests.support.server import Server, problem, until


@pytest.fixture(scope="module")
def closed(tmp_path_factory):
    with contextlib.closing(Server(tmp_path_factory.mktemp("closed"), admin_token=ADMIN)) as server:
        server.http.headers.update(bearer(ADMIN))
        server.start()
        for name in ("add.tflite", "endless.tflite"):
            server.put(name, models.standard()[name])
        yield server


@pytest.fixture
def proxy(request, closed, tmp_path):
    with contextlib.closing(
        Nginx(tmp_path / "nginx", closed, getattr(request, "param", "/benchd/"))
    ) as nginx:
        nginx.http.headers.update(bearer(ADMIN))
        yield nginx


def test_a_server_without_tokens_refuses_what_nginx_forwards(sqlite_server, tmp_path):
    with contextlib.closing(Nginx(tmp_path / "nginx", sqlite_server)) as nginx:
        assert "benchd token create" in problem(nginx.http.post("/jobs", json=QUICK), 403)
        assert nginx.http.get("/readyz").is_success


@pytest.mark.parametrize("proxy", ["/", "/benchd/"], indirect=True)
def test_every_address_that_the_server_gives_leads_through_the_proxy(proxy):
    def fetch(address):
        assert address.startswith(f"{proxy.prefix}/")
        return proxy.http.get(proxy.http.base_url.join(address)).raise_for_status()

    for route, body in {"/jobs": QUICK, "/imports": {"iteration_ms": [1]}}.items():
        made = proxy.http.post(route, json=body)
        assert fetch(made.headers["location"]).json()["id"] == made.json()["id"]
    assert len(fetch(proxy.http.get("/jobs/?limit=1").headers["location"]).json()["items"]) == 1
    assert "<title>benchd" in proxy.http.get(proxy.url, follow_redirects=True).text
    addresses = re.findall(r"""(?:href=|src=|url: )["'](.*?)["']""", proxy.http.get("/docs").text)
    assert len([fetch(address) for address in addresses]) == 4
    servers = proxy.http.get("/openapi.json").json().get("servers", [{"url": ""}])
    assert servers == [{"url": proxy.prefix}]
    assert f" {proxy.prefix}/docs lists" in problem(proxy.http.get("/nowhere"), 404)
    assert "Bearer" in problem(proxy.http.get("/jobs", headers={"Authorization": ""}), 401)


@pytest.mark.parametrize("prefix", ["//example.org", "/a'</script>", "benchd"])
def test_a_prefix_that_is_no_plain_path_is_refused(sqlite_server, prefix):
    assert "plain path" in problem(
        sqlite_server.http.get("/docs", headers={"X-Forwarded-Prefix": prefix}), 422
    )


def test_a_large_upload_is_passed_on_as_it_arrives(closed, proxy):
    block, before = random.Random(0).randbytes(2**20), closed.stored_files()

    def blocks():
        yield block
        until(lambda: closed.stored_files() != before)
        yield from [block] * 19

    stored = proxy.http.put("/files/large", content=blocks()).raise_for_status().json()
    assert stored["sha256"] == hashlib.sha256(block * 20).hexdigest()
    assert proxy.http.get("/files/large").content == block * 20


def test_a_long_poll_is_held_and_events_arrive_while_the_job_runs(closed, proxy):
    with closed.busy() as job_id, proxy.http.stream("GET", f"/jobs/{job_id}/events") as stream:
        events = (json.loads(line[5:])["status"] for line in stream.iter_lines() if line.startswith("data:"))
        assert next(events) == "running"
        assert proxy.http.get(f"/reports/{job_id}?wait=1").json()["status"] == "running"
        proxy.http.post(f"/jobs/{job_id}/cancel")
        assert list(events)[-1] == "cancelled"


def test_the_client_works_under_a_sub_path(proxy, tmp_path, monkeypatch):
    (path := tmp_path / "50% of #1 + é?.tflite").write_bytes(models.add())
    monkeypatch.setenv("SSL_CERT_FILE", str(proxy.certificate))
    with benchd.Client(f"{proxy.url}/", ADMIN) as client:
        assert client.upload_model(path).name == path.name
        report = client.run({**QUICK, "model": path.name})
        assert report.passed
        assert client.page(report.id) == f"{proxy.url}/#/reports/{report.id}"


@pytest.mark.slow
def test_an_agent_and_the_command_work_under_a_sub_path(temporal, tmp_path):
    with (
        contextlib.closing(Lab(tmp_path, temporal)) as lab,
        contextlib.closing(Nginx(tmp_path / "nginx", lab.server)) as nginx,
        contextlib.closing(Server(tmp_path / "board", settle_s="0")) as board,
    ):
        board.environment["SSL_CERT_FILE"] = str(nginx.certificate)
        board.launch("agent", "--server", nginx.url, "--token", lab.token(), "--pool", "boards")
        until(lambda: board.process.poll() is not None or "taking jobs" in board.output(), 60)
        (board.folder / "m.tflite").write_bytes(models.add([1, 9]))
        done = board.command("run", "m.tflite", "--pool", "boards", "--server", nginx.url, "--token", ADMIN)
        assert done.returncode == 0, done.stderr + board.output()
        assert f"{nginx.url}/#/reports/" in done.stderr
