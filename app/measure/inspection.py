"""Looks inside uploads. It runs in a child process, since a damaged file can crash a reader."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from app import runtimes
from app.errors import InvalidError, RunError
from app.host.processes import Parent
from app.measure.inputs import ModelInputs
from app.models.features import Features
from app.models.operators import OperatorFacts
from app.models.tflite import flatbuffer
from app.models.tflite.features import features_of
from app.runtimes.litert import adapter as litert
from app.runtimes.protocol import Load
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
_ONNX_VERSION_FIELD = b"\x08"
"""ONNX has no mark of its own, but every writer begins with this."""


def inspect_model(parent: Parent, path: Path) -> ModelFacts:
    with path.open("rb") as file:
        head = file.read(64)
    if not (flatbuffer.recognises(head) or head.startswith(_ONNX_VERSION_FIELD)):
        what = next((f": it is {cause}" for start, cause in _MISTAKES.items() if head.startswith(start)), "")
        raise InvalidError(
            "invalid_model", f"the file is not a TFLite or ONNX model{what}; send a .tflite or .onnx file"
        )
    try:
        adapter = runtimes.adapter(runtimes.runtime_for("tflite" if flatbuffer.recognises(head) else "onnx"))
    except RunError as error:
        raise InvalidError(error.code, error.message) from None
    return adapter.inspect(path)


def read_input_files(parent: Parent, input_sets: Sequence[ModelInputs]) -> list[ModelInputs]:
    return [model_inputs.read_files() for model_inputs in input_sets]


def read_features(parent: Parent, request: Load) -> list[tuple[OperatorFacts, Features]]:
    """The runtime works out the inner tensors' shapes, but runs nothing."""
    model = flatbuffer.with_graph_first(request.model, request.subgraph)
    parsed = flatbuffer.read(model)
    try:
        session = litert.INTERPRETERS.load(replace(request, model=model, subgraph=0, xnnpack=False))
    except RunError as error:
        if request.shapes:
            raise InvalidError(
                "invalid_shape", f"inputs: with these shapes {error}; try the model's own"
            ) from None
        return list(features_of(parsed, {}).values())  # It needs a device, and such a model has fixed shapes.
    # The runtime stops at the first shape that depends on values. Past it, a stored shape may be a placeholder.
    tensors = parsed.subgraphs[0].tensors
    unsized = {
        tensor
        for tensor in session.unallocated()
        if request.shapes or -1 in flatbuffer.integers(tensors[tensor].shapeSignature)[1:]
    }
    return list(features_of(parsed, session.shapes(), unsized).values())


def shape_error(parent: Parent, format: str, request: Load) -> str | None:
    """Why the model rejects these input shapes. None too if it cannot be loaded with its own."""
    adapter = runtimes.adapter(runtimes.runtime_for(format))
    load_error = adapter.load_error(request)
    return load_error if load_error and not adapter.load_error(replace(request, shapes={})) else None
