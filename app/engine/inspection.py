"""Looks inside uploads. It runs in a child process, since a damaged file can crash a reader."""

from dataclasses import replace
from pathlib import Path

from app import runtimes
from app.engine.processes import Parent
from app.errors import InvalidError
from app.graph import tflite
from app.runtimes.protocol import Load
from benchd import Runtime
from benchd.catalog import ModelFacts

_MISTAKES = {
    b"version https://git-lfs": "a Git LFS pointer; run `git lfs pull`",
    b"PK\x03\x04": "a zip archive, such as a .task, .keras or PyTorch file; unpack or convert it",
    b"\x1f\x8b": "compressed with gzip; unpack it",
    b"\x89HDF": "a Keras or HDF5 file; convert it",
    b"<": "a web page, perhaps from a failed download; fetch it again",
    b"{": "JSON; a job goes in the part `job`",
    b"--": "a multipart form; send the bare file, as `curl -T` does",
}


def inspect_model(parent: Parent, path: Path) -> ModelFacts:
    with path.open("rb") as file:
        head = file.read(64)
    if not tflite.recognises(head):
        what = next((f": it is {cause}" for start, cause in _MISTAKES.items() if head.startswith(start)), "")
        raise InvalidError("invalid_model", f"the file is not a TFLite model{what}; send a .tflite file")
    facts = tflite.facts(path)
    runtimes.adapter(runtimes.DEFAULT_FOR_FORMAT[facts.format]).verify(path)
    return facts


def object_to_shapes(parent: Parent, runtime: Runtime, request: Load) -> str | None:
    """Why the model rejects these input shapes. None too if it cannot be loaded with its own."""
    adapter = runtimes.adapter(runtime)
    objection = adapter.objection(request)
    return objection if objection and not adapter.objection(replace(request, shapes={})) else None
