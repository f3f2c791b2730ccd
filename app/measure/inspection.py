"""Looks inside uploads. It runs in a child process, since a damaged file can crash a reader."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from app import models, runtimes
from app.errors import InvalidError, RunError
from app.host.processes import Parent
from app.measure import datasets
from app.measure.inputs import ModelInputs
from app.messages import LocalFile
from app.runtimes.protocol import Checker, Load
from benchd import Check
from benchd.catalog import ModelFacts

_MISTAKES = {
    b"version https://git-lfs": "a Git LFS pointer; run `git lfs pull`",
    b"PK\x03\x04": "a zip archive, such as a .task, .keras or PyTorch file; unpack or convert it",
    b"\x1f\x8b": "compressed with gzip; unpack it",
    b"\x89HDF": "a Keras or HDF5 file; convert it",
    b"<": "a web page, perhaps from a failed download; fetch it again",
    b"{": "JSON; a job goes in the part `job`",
    b"[": "a JSON list; a workload goes with the config that names it",
    b"--": "a multipart form; send the bare file, as `curl -T` does",
}


def inspect_model(parent: Parent, path: Path) -> ModelFacts:
    if not (format := models.recognised(head := models.read_head(path))):
        what = next((f": it is {cause}" for start, cause in _MISTAKES.items() if head.startswith(start)), "")
        titles = " or ".join(each.title for each in models.FORMATS)
        suffixes = " or ".join(f".{each.name}" for each in models.FORMATS)
        raise InvalidError("invalid_model", f"the file is not a {titles} model{what}; send a {suffixes} file")
    try:
        adapter = runtimes.adapter(runtimes.runtime_for(format.name))
    except RunError as error:
        raise InvalidError(error.code, error.message) from None
    facts = format.reader().facts(path)
    if isinstance(adapter, Checker):
        adapter.verify(path)
    return facts


def read_input_files(parent: Parent, input_sets: Sequence[ModelInputs]) -> list[ModelInputs]:
    return [model_inputs.read_files() for model_inputs in input_sets]


def has_labels(parent: Parent, file: LocalFile, check: Check, model_inputs: ModelInputs) -> bool:
    """Refuses a dataset that does not fit the model."""
    return datasets.read(file, check, model_inputs).largest_label is not None


def shape_error(parent: Parent, format: str, request: Load) -> str | None:
    """Why the model rejects these input shapes. None too if it cannot be loaded with its own."""
    if not isinstance(adapter := runtimes.adapter(runtimes.runtime_for(format)), Checker):
        return None
    error = adapter.load_error(request)
    return error if error and not adapter.load_error(replace(request, shapes={})) else None
