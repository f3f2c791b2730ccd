"""Reads ONNX files, and keeps their references to other files within bounds."""

import struct
from collections.abc import Iterator, Mapping
from pathlib import Path, PureWindowsPath
from typing import Any

import onnx
from google.protobuf.message import DecodeError, Message

from app.errors import InvalidError
from app.models import is_ort
from app.models.onnx import ort_format
from benchd.fields import quote

WEIGHTS_ARE_NO_INPUTS = 4
"""The first version of the format in which a graph need not list its weights as inputs."""


def damaged() -> InvalidError:
    return InvalidError(
        "invalid_model", "the file begins as ONNX does, but is cut off or damaged; export or copy it again"
    )


def read(source: Path | bytes) -> onnx.ModelProto:
    """It opens no other file."""
    content = source.read_bytes() if isinstance(source, Path) else source
    try:
        model: onnx.ModelProto = (
            ort_format.model(content) if is_ort(content) else onnx.ModelProto.FromString(content)
        )
    except (DecodeError, struct.error, LookupError, TypeError, ValueError, AttributeError, RecursionError):
        model = onnx.ModelProto()
    if not model.graph.output or not model.opset_import:
        raise damaged()
    return model


def serialised(path: Path) -> bytes:
    """The model as an .onnx file holds it."""
    return bytes(read(path).SerializeToString()) if is_ort(path) else path.read_bytes()


def everywhere(message: Message, wanted: type[Message]) -> Iterator[Any]:
    """Walks the whole schema, so that nothing in a branch, an attribute or a function is missed."""
    if isinstance(message, wanted):
        yield message
    for field in message.DESCRIPTOR.fields:
        if field.message_type:
            value = getattr(message, field.name)
            if not isinstance(value, Message):
                for item in value:
                    yield from everywhere(item, wanted)
            elif message.HasField(field.name):
                yield from everywhere(value, wanted)


def _locations(model: onnx.ModelProto) -> list[Any]:
    tensors = everywhere(model, onnx.TensorProto)
    return [entry for tensor in tensors for entry in tensor.external_data if entry.key == "location"]


def external_files(model: onnx.ModelProto) -> list[str]:
    for node in everywhere(model, onnx.NodeProto):
        if node.op_type == "EPContext" and any(
            each.name == "embed_mode" and not each.i for each in node.attribute
        ):
            raise InvalidError(
                "invalid_model",
                "its compiled part lies in another file; compile it with ep.context_embed_mode=1",
            )
    names = list(dict.fromkeys(entry.value for entry in _locations(model)))
    for name in names:
        # A Windows path knows both slashes.
        path = PureWindowsPath(name if isinstance(name, str) and name.isprintable() else "")
        if not path.parts or path.anchor or ".." in path.parts or len(name) > 1024:
            raise InvalidError(
                "invalid_model",
                f"it keeps weights at {quote(name)}, which is not a file in its own folder; save it again",
            )
    return names


def relocated(source: Path | bytes, locations: Mapping[str, str]) -> bytes:
    """The model with every external file renamed, so that the runtime sees no path of the model's choosing."""
    model = read(source)
    for entry in _locations(model):
        entry.value = locations[entry.value]
    return bytes(model.SerializeToString())
