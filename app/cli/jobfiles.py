"""Turns the command's arguments into jobs, and finds the files that those name."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from app.cli.outcome import complain
from benchd import Client, InvalidJobError, Job, Kind, parse_job
from benchd.fields import quote
from benchd.jobs import Ref
from benchd.parsing import kind_of, overridden, read_document

JOB_SUFFIXES = {".json", ".jsonc"}


@dataclass(frozen=True)
class LocalJob:
    job: Job
    files: Mapping[Ref, Path]
    """The refs that were found here. The server resolves the others among its uploads."""

    def uploaded(self, client: Client) -> Job:
        """The job by hash, so that someone else's upload under the same name cannot take its place."""
        uploads = {"model": client.upload_model, "file": client.upload_file}
        hashes = {ref: uploads[ref.kind](path, ref.name).sha256 for ref, path in self.files.items()}
        for ref in self.job.refs():
            if ref not in hashes and ref.sha256 is None:
                complain(
                    f"{ref.field}: {quote(ref.text)} is not here, so the server's upload of that name is used"
                )
        main = self.job.refs()[0]
        name = self.job.name or (main.name if main in hashes else None)
        return self.job.pinned(hashes).model_copy(update={"name": name})


def collect(arguments: Sequence[Path], overrides: Mapping[str, Any]) -> list[LocalJob]:
    """One job for each job file. Without one, or where it names no model, one for each model."""
    job_files = [path for path in arguments if path.suffix.lower() in JOB_SUFFIXES]
    others = [path for path in arguments if path not in job_files]
    if not job_files:
        return _jobs(overridden({}, overrides), others, Path())
    jobs = []
    for path in job_files:
        try:
            jobs += _jobs(overridden(read_document(path.read_bytes()), overrides), others, path.parent)
        except InvalidJobError as error:
            raise InvalidJobError(f"{path}: {error}") from None
    used = {path for job in jobs for path in job.files.values()}
    if spare := [path for path in others if path not in used]:
        raise InvalidJobError(f"{spare[0]}: no job names this file; name it in the job, or leave it out")
    return jobs


def _jobs(document: dict[str, Any], given: Sequence[Path], folder: Path) -> list[LocalJob]:
    if kind_of(document) != Kind.LATENCY or "model" in document or not given:
        job = parse_job(document)
        return [LocalJob(job, _find_all(job.refs(), given, folder))]
    inputs = _find_all(parse_job({**document, "model": "?"}).refs()[1:], given, folder)
    jobs = {
        model: parse_job({**document, "model": model.name}) for model in given if model not in inputs.values()
    }
    if not jobs:
        raise InvalidJobError("model: is required; name it in the job, or give it as an argument")
    return [LocalJob(job, {job.refs()[0]: model, **inputs}) for model, job in jobs.items()]


def _find_all(refs: Sequence[Ref], given: Sequence[Path], folder: Path) -> dict[Ref, Path]:
    return {ref: path for ref in refs if ref.sha256 is None and (path := _find(ref, given, folder))}


def _find(ref: Ref, given: Sequence[Path], folder: Path) -> Path | None:
    """Among the arguments; else at its path from the job file; else beside it; else from here."""
    written = Path(ref.text.replace("\\", "/"))
    named = [path for path in dict.fromkeys(given) if path.name == ref.name]
    if len(named) > 1:
        named = [path for path in named if path.resolve().parts[-len(written.parts) :] == written.parts]
        if len(named) != 1:
            raise InvalidJobError(
                f"{ref.field}: several arguments are named {quote(ref.name)}; give only one"
            )
    found = next(
        (path for path in (*named, folder / written, folder / ref.name, written) if path.is_file()), None
    )
    # A build that made no model must not pass on an earlier one. A Band config's paths are on a phone.
    if not found and ref.text != ref.name and not written.is_absolute():
        raise InvalidJobError(
            f"{ref.field}: there is no file {quote(ref.text)}; give it as an argument, or write only"
            f" {quote(ref.name)} to use the server's upload"
        )
    return found
