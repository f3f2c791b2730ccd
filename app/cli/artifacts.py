"""Writes a scenario's trace and profile where its config asks, on the caller's side."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from app.cli.jobfiles import LocalJob
from app.cli.outcome import complain
from benchd import Client, Report, ScenarioJob


def save_artifacts(client: Client, local: LocalJob, report: Report) -> None:
    job = local.job
    if not isinstance(job, ScenarioJob) or not report.result:
        return
    if job.log_path:
        _save("log_path", Path(job.log_path), lambda path: client.save_trace(report.id, path))
    if job.profile_data_path and not job.simulate:
        read_from = local.files.get(ref) if (ref := job.profile_ref()) else None
        target = read_from or Path(job.profile_data_path)
        _save(
            "profile_data_path",
            target,
            lambda path: _write_profile(json.loads(client.export_profile(report.id, "json")), path),
        )


def _save(key: str, path: Path, write: Callable[[Path], None]) -> None:
    try:
        write(path)
    except (OSError, ValueError) as error:
        complain(f"{key}: cannot write {path}: {getattr(error, 'strerror', None) or error}")


def _write_profile(profile: dict[str, Any], path: Path) -> None:
    """Other models' entries stay. A file that holds someone else's measurements is never replaced."""
    old = json.loads(path.read_bytes()) if path.exists() and path.stat().st_size else {"benchd": {}}
    if not isinstance(old, dict) or ("benchd" not in old and old.get("hash") != profile["hash"]):
        raise ValueError("it holds another set-up's profile; delete it, or name another file")
    origin = old.get("benchd", {})
    if (old.get("hash"), origin.get("emulated_workers", [])) == (
        profile["hash"],
        profile["benchd"]["emulated_workers"],
    ):
        profile["benchd"]["fingerprints"] = origin.get("fingerprints", {}) | profile["benchd"]["fingerprints"]
        profile = old | profile
    path.write_text(json.dumps(profile) + "\n")
