"""The commands of configs/ci, against a real server and a stand-in for the comments."""

import contextlib
import json
import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml

from app.models.tflite.networks import conv_chain
from tests.support import awkward
from tests.support.comments import TOKEN, Comments
from tests.support.programs import BENCHD, ROOT, missing

RECIPES = ROOT / "configs" / "ci"
GITHUB, GITLAB = (yaml.safe_load((RECIPES / f"{name}.yml").read_text()) for name in ("github", "gitlab"))
MARKER = "<!-- benchd: suite.json -->"
NAME = "detector $(touch ran) `touch ran` \"'"


@pytest.fixture
def comments():
    """More than a page, among them a person's copy of the marker and another workflow's comment."""
    with contextlib.closing(Comments()) as found:
        for body, by_bot in [(f"{MARKER}\nquoted", False), ("coverage", True), *[("fine", False)] * 99]:
            found.add(body, by_bot)
        yield found


@pytest.fixture
def shell(repository, comments):
    """Runs a command in a repository that has the example suite."""
    if not (shutil.which("curl") and shutil.which("jq")):
        missing("curl or jq is not installed")
    suite = json.loads((RECIPES / "suite.json").read_text())
    suite["models"][0]["name"] = NAME
    suite |= {"name": uuid.uuid4().hex, "max_time_s": 0.001, "defaults": {"iterations": 2}}
    repository.write("suite.json", suite)
    repository.write("detector/model.tflite", conv_chain(2))
    repository.write("classifier/model.tflite", conv_chain(1))
    server = repository.server
    environment = server.environment | {
        "PATH": f"{Path(BENCHD).parent}:{server.environment['PATH']}",
        "no_proxy": "127.0.0.1",
        "BENCHD_URL": server.url,
        **dict.fromkeys(("GITHUB_API_URL", "GITHUB_SERVER_URL", "CI_API_V4_URL"), comments.url),
        **dict.fromkeys(("GITHUB_SHA", "CI_COMMIT_SHA"), "abc123"),
        "GITHUB_REPOSITORY": "team/app",
        "GITHUB_REF": "refs/pull/7/merge",
        "GITHUB_RUN_ID": "5",
        "GITHUB_STEP_SUMMARY": "summary",
        "GITLAB_TOKEN": TOKEN,
        "CI_JOB_URL": f"{comments.url}/jobs/5",
        "CI_MERGE_REQUEST_PROJECT_ID": "3",
        "CI_MERGE_REQUEST_IID": "7",
    }

    def run(command, **more):
        return subprocess.run(
            ["bash", "-ec", command],
            cwd=repository.folder,
            env=environment | more,
            capture_output=True,
            text=True,
        )

    return run


def on_github(shell, folder, job, **more):
    """The exit code of the job's benchd step."""
    values = {
        "${{ secrets.BENCHD_TOKEN }}": "",
        "${{ github.token }}": TOKEN,
        "${{ github.event.pull_request.number }}": "7",
    }
    more |= {"SUITE": GITHUB["env"]["SUITE"], "RUNNER_TEMP": tempfile.mkdtemp(dir=folder)}
    steps = [each for each in GITHUB["jobs"][job]["steps"] if each.get("name", "Install") != "Install"]
    first, *others = (
        shell(step["run"], **{key: values.get(value, value) for key, value in step["env"].items()}, **more)
        for step in steps
    )
    assert [each.stderr for each in others if each.returncode] == []
    return first.returncode


def on_gitlab(shell, folder, job, **more):
    for left in folder.glob("benchd.*"):
        left.unlink()
    job = GITLAB[".benchd"] | GITLAB[f"{job} main" if job == "record" else f"{job} with main"]
    done = shell("\n".join(job["script"]), **job["variables"], **more)
    status = "failed" if done.returncode else "success"
    after = shell(
        "\n".join(["set -o pipefail", *job["after_script"]]), **job["variables"], CI_JOB_STATUS=status
    )
    assert after.returncode == 0, after.stderr
    return done.returncode


@pytest.mark.parametrize("service", [on_github, pytest.param(on_gitlab, marks=pytest.mark.slow)])
def test_one_comment_follows_a_pass_a_failure_and_an_error(repository, shell, comments, service):
    before, folder = comments.bodies(), repository.folder

    def compared(**more):
        status = service(shell, folder, "compare", **more)
        *others, own = comments.bodies()
        assert (others, own.partition("\n")[0]) == (before, MARKER)
        return status, own

    assert (service(shell, folder, "record"), comments.bodies()) == (0, before)
    status, comment = compared()
    assert (status, "2 of 2 models passed" in comment) == (0, True)

    repository.write("detector/model.tflite", conv_chain(6))
    status, comment = compared()
    assert (status, "1 of 2 models did not pass: detector" in comment, "larger +" in comment) == (
        1,
        True,
        True,
    )
    if service is on_gitlab:
        (failure,) = ElementTree.parse(folder / "benchd.xml").iterfind(".//testcase[failure]")
        assert (failure.get("name"), "larger +" in (folder / "benchd.html").read_text()) == (NAME, True)

    (folder / "classifier/model.tflite").unlink()
    status, comment = compared()
    assert (status, "abc123 has no result" in comment, "models" in comment) == (2, True, False)
    assert not (folder / "ran").exists()


@pytest.mark.parametrize("service", [on_github, on_gitlab])
def test_a_missing_address_fails_instead_of_passing_on_an_empty_private_server(
    repository, shell, comments, service
):
    assert service(shell, repository.folder, "compare", BENCHD_URL="") != 0
    assert "has no result" in comments.bodies()[-1]


def test_the_workflow_comments_after_a_failure_and_puts_no_expression_in_a_shell():
    *earlier, comment = GITHUB["jobs"]["compare"]["steps"]
    assert "!cancelled()" in comment["if"]
    assert not any(each.get("continue-on-error") or "github.token" in str(each) for each in earlier)
    assert not any("${{" in step.get("run", "") for job in GITHUB["jobs"].values() for step in job["steps"])


@pytest.mark.slow
def test_curl_alone_records_and_gates_a_suite(repository, shell):
    suite = json.loads((repository.folder / "suite.json").read_text())
    suite["models"].append("text/my encoder.onnx")
    repository.write("suite.json", suite)
    for name, content in zip(
        ("my encoder.onnx", "net.onnx_data"), awkward.onnx_with_external_data(), strict=True
    ):
        repository.write(f"text/{name}", content)

    def run(query):
        return shell(f"cd / && {RECIPES}/suite.sh {repository.folder}/suite.json {query} text/net.onnx_data")

    for query in ("tag=branch=main", "baseline_latest=branch=main"):
        done = run(query)
        assert (done.returncode, "3 of 3 models passed" in done.stdout) == (0, True), (
            done.stderr + done.stdout
        )
    repository.write("detector/model.tflite", conv_chain(6))
    done = run(query)
    assert (done.returncode, "1 of 3 models did not pass: detector" in done.stdout) == (22, True)
    (repository.folder / "classifier/model.tflite").unlink()
    done = run(query)
    assert (done.returncode, "'classifier/model.tflite' is missing" in done.stderr) == (2, True)
