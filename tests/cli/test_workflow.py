"""The GitHub workflow, which cannot be run from a checkout."""

import re
import shutil
import subprocess

import yaml

from tests.support.programs import ROOT, missing

WORKFLOW = ROOT / ".github" / "workflows" / "test.yml"


def test_actionlint_accepts_the_workflow():
    if not shutil.which("actionlint"):
        missing("actionlint is not installed")
    done = subprocess.run(["actionlint", WORKFLOW], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_workflow_runs_every_test_target_of_the_ci_script():
    jobs = yaml.safe_load(WORKFLOW.read_text())["jobs"]["test"]["strategy"]["matrix"]["include"]
    in_script = set(re.findall(r"^make test\S*", (ROOT / ".ci" / "run").read_text(), re.MULTILINE))
    assert "make test" in in_script
    assert in_script <= {job["command"] for job in jobs}
