"""Builds the project's distributions, with no index."""

import subprocess
import sys


def build(project, target, folder):
    """Returns the built file. The target is "wheel" or "sdist"."""
    command = [sys.executable, "-m", "hatchling", "build", "-t", target, "-d", folder]
    subprocess.run(command, cwd=project, check=True)
    return next(folder.glob("*.whl" if target == "wheel" else "*.tar.gz"))
