"""Reads and writes TFLite flatbuffers through the schema's object API."""

import math
import mmap
import struct
from collections import Counter
from pathlib import Path
from typing import Any

import flatbuffers
from ai_edge_litert import schema_py_generated as schema

from app.errors import InvalidError
from app.graph.binding import unsized_inputs
from benchd.catalog import ModelFacts, OperatorCount, Quantization, Signature, TensorInfo

FORMAT = "tflite"
IDENTIFIER = b"TFL3"


def _names(enum: type) -> dict[int, str]:
    return {value: name for name, value in vars(enum).items() if not name.startswith("_")}


BUILTIN_NAMES = _names(schema.BuiltinOperator)
DTYPE_NAMES = {value: name.lower() for value, name in _names(schema.TensorType).items()}


def damaged(cause: str) -> InvalidError:
    return InvalidError(
        "invalid_model", f"the TFLite file is cut off or damaged ({cause}); export or copy it again"
    )


def recognises(head: bytes) -> bool:
    return head[4:8] == IDENTIFIER


def _mapped(path: Path) -> mmap.mmap:
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def read(path: Path) -> Any:
    """The model as a `ModelT`. Its weights are views of the mapped file, not copies."""
    content = _mapped(path)
    try:
        model = schema.ModelT.InitFromPackedBuf(content)
    except (struct.error, ValueError, TypeError, IndexError):
        raise damaged("a table points outside the file") from None
    if not model.subgraphs:
        raise damaged("it holds no graph")
    if any(buffer.offset + buffer.size > len(content) for buffer in model.buffers or []):
        raise damaged("weights lie past its end")
    return model


def graph_ends(path: Path, subgraph: int) -> tuple[list[int], list[int]]:
    """One graph's input and output tensors, without the cost of unpacking the model."""
    graph = schema.Model.GetRootAs(_mapped(path)).Subgraphs(subgraph)
    return (
        [graph.Inputs(position) for position in range(graph.InputsLength())],
        [graph.Outputs(position) for position in range(graph.OutputsLength())],
    )


def serialise(model: Any) -> bytes:
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=IDENTIFIER)
    return bytes(builder.Output())


def integers(vector: Any) -> list[int]:
    """A flatbuffer vector, which the object API gives as None, a list or an array."""
    return [] if vector is None else [int(item) for item in vector]


def text(raw: bytes | None) -> str:
    return (raw or b"").decode(errors="replace")


def operator_type(model: Any, operator: Any) -> tuple[str, bool]:
    """The operator's type, and whether it is a custom one."""
    code = model.operatorCodes[operator.opcodeIndex]
    builtin = max(code.builtinCode, code.deprecatedBuiltinCode)
    if builtin == schema.BuiltinOperator.CUSTOM:
        return text(code.customCode), True
    return BUILTIN_NAMES.get(builtin, f"BUILTIN_{builtin}"), False


def tensor_info(tensor: Any, signature_name: str | None = None) -> TensorInfo:
    return TensorInfo(
        name=text(tensor.name),
        signature_name=signature_name,
        shape=integers(tensor.shape),
        shape_signature=integers(tensor.shapeSignature) or integers(tensor.shape),
        dtype=DTYPE_NAMES[tensor.type],
        quantization=_quantization(tensor),
    )


def _quantization(tensor: Any) -> Quantization | None:
    stored = tensor.quantization
    # Converters leave scales on float tensors, and zero scales on integer ones; runtimes ignore both.
    if stored is None or stored.scale is None or "int" not in DTYPE_NAMES[tensor.type]:
        return None
    scales = [float(scale) for scale in stored.scale]
    if not scales or not all(0 < scale < math.inf for scale in scales):
        return None
    zero_points = integers(stored.zeroPoint) or [0] * len(scales)
    return Quantization(scales=scales, zero_points=zero_points, axis=stored.quantizedDimension)


def _signature(model: Any, definition: Any) -> Signature:
    graph = model.subgraphs[definition.subgraphIndex]

    def tensors(indices: Any, entries: Any) -> list[TensorInfo]:
        names = {entry.tensorIndex: text(entry.name) for entry in entries or []}
        return [tensor_info(graph.tensors[index], names.get(index)) for index in integers(indices)]

    return Signature(
        name=text(definition.signatureKey) or None,
        subgraph=definition.subgraphIndex,
        inputs=tensors(graph.inputs, definition.inputs),
        outputs=tensors(graph.outputs, definition.outputs),
    )


def facts(path: Path) -> ModelFacts:
    model = read(path)
    try:
        signatures = [_signature(model, definition) for definition in model.signatureDefs or []]
        main = next((s for s in signatures if s.subgraph == 0), None) or _signature(
            model, schema.SignatureDefT()
        )
        counts = Counter(
            operator_type(model, op) for graph in model.subgraphs for op in graph.operators or []
        )
    except (IndexError, KeyError, TypeError):
        raise damaged("it names a tensor, type or operator that it lacks") from None
    return ModelFacts(
        format=FORMAT,
        signatures=signatures,
        inputs=main.inputs,
        outputs=main.outputs,
        operators=[
            OperatorCount(type=name, count=n, custom=custom) for (name, custom), n in counts.most_common()
        ],
        warnings=unsized_inputs(main.inputs),
    )
