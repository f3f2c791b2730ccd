"""The TFLite format, as `models/protocol.py` describes a format."""

from pathlib import Path

from app.models.dataflow import PLAIN_TYPES
from app.models.tflite import flatbuffer
from app.models.tflite.facts import facts
from app.models.tflite.graph import TfliteGraph as graph
from app.models.tflite.slicing import Slicer as slicer
from benchd import recorder_log

__all__ = ["facts", "graph", "marks", "slicer"]


def marks(path: Path) -> set[int]:
    """Those that every interpreter of this file shows. It also shows other tensors, which change with the inputs."""
    content = flatbuffer.read(path)
    graph = content.subgraphs[0]
    weights = (
        flatbuffer.tensor_info(each)
        for each in graph.tensors
        if content.buffers[each.buffer].data is not None
    )
    return recorder_log.marks(
        ((each.name, each.dtype, each.shape) for each in weights if each.dtype in PLAIN_TYPES),
        (flatbuffer.text(graph.tensors[at].name) for at in flatbuffer.integers(graph.outputs)),
    )
