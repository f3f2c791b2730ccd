"""Reads an .ort file, in which ONNX Runtime stores a model that it has optimised, as the ONNX model that it holds."""

import graphlib
import importlib
import importlib.util
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx

_TENSOR, _SEQUENCE = 1, 2
_FIXED, _NAMED = 1, 2


def _table(name: str) -> Any:
    """A class of the schema. Importing its parent packages would load the runtime, and PyTorch if that is there."""
    runtime = importlib.util.find_spec("onnxruntime")
    assert runtime
    folder = str(Path(runtime.origin or "").parent / "tools" / "ort_format_model")
    if folder not in sys.path:
        sys.path.append(folder)
    return getattr(importlib.import_module(f"ort_flatbuffers_py.fbs.{name}"), name)


def _each(table: Any, field: str) -> Iterator[Any]:
    return map(getattr(table, field), range(getattr(table, f"{field}Length")()))


def _text(raw: bytes | None) -> str:
    return (raw or b"").decode()


def model(content: bytes) -> onnx.ModelProto:
    stored = _table("InferenceSession").GetRootAs(content).Model()
    opsets = [
        onnx.helper.make_opsetid(_text(each.Domain()), each.Version())
        for each in _each(stored, "OpsetImport")
    ]
    return onnx.ModelProto(ir_version=stored.IrVersion(), opset_import=opsets, graph=_graph(stored.Graph()))


def _graph(stored: Any) -> onnx.GraphProto:
    types = {_text(each.Name()): each.Type() for each in _each(stored, "NodeArgs")}

    def values(field: str) -> list[onnx.ValueInfoProto]:
        names = map(_text, _each(stored, field))
        return [onnx.ValueInfoProto(name=name, type=_type(types[name])) for name in names]

    return onnx.GraphProto(
        name="graph",
        node=_in_order([_node(each) for each in _each(stored, "Nodes")]),
        initializer=map(_tensor, _each(stored, "Initializers")),
        input=values("Inputs"),
        output=values("Outputs"),
    )


def _in_order(nodes: list[tuple[onnx.NodeProto, list[str]]]) -> list[onnx.NodeProto]:
    """The file has fused nodes last, and ONNX wants each node after those that it reads."""
    makers = {name: at for at, (node, _) in enumerate(nodes) for name in node.output if name}
    before = {at: [makers[name] for name in reads if name in makers] for at, (_, reads) in enumerate(nodes)}
    return [nodes[at][0] for at in graphlib.TopologicalSorter(before).static_order()]


def _node(stored: Any) -> tuple[onnx.NodeProto, list[str]]:
    """With all that it reads, which includes what its own graphs do."""
    node = onnx.NodeProto(
        name=_text(stored.Name()),
        op_type=_text(stored.OpType()),
        domain=_text(stored.Domain()),
        input=map(_text, _each(stored, "Inputs")),
        output=map(_text, _each(stored, "Outputs")),
        attribute=map(_attribute, _each(stored, "Attributes")),
    )
    return node, [*node.input, *map(_text, _each(stored, "ImplicitInputs"))]


def _attribute(stored: Any) -> onnx.AttributeProto:
    """Both formats number the types of attributes alike."""
    kinds = onnx.AttributeProto
    readers = {
        kinds.FLOAT: ("f", stored.F),
        kinds.INT: ("i", stored.I),
        kinds.STRING: ("s", stored.S),
        kinds.TENSOR: ("t", lambda: _tensor(stored.T())),
        kinds.GRAPH: ("g", lambda: _graph(stored.G())),
        kinds.FLOATS: ("floats", lambda: _each(stored, "Floats")),
        kinds.INTS: ("ints", lambda: _each(stored, "Ints")),
        kinds.STRINGS: ("strings", lambda: _each(stored, "Strings")),
        kinds.TENSORS: ("tensors", lambda: map(_tensor, _each(stored, "Tensors"))),
    }
    field, read = readers[stored.Type()]
    return onnx.AttributeProto(name=_text(stored.Name()), type=stored.Type(), **{field: read()})


def _tensor(stored: Any) -> onnx.TensorProto:
    return onnx.TensorProto(
        name=_text(stored.Name()),
        dims=_each(stored, "Dims"),
        data_type=stored.DataType(),
        raw_data=None if stored.RawDataIsNone() else stored.RawDataAsNumpy().tobytes(),
        string_data=_each(stored, "StringData"),
    )


def _type(stored: Any) -> onnx.TypeProto:
    if not stored:
        return onnx.TypeProto()
    if stored.ValueType() != _TENSOR:
        return onnx.TypeProto(**{"sequence_type" if stored.ValueType() == _SEQUENCE else "map_type": {}})  # type: ignore[arg-type]
    tensor = _table("TensorTypeAndShape")()
    tensor.Init(stored.Value().Bytes, stored.Value().Pos)
    shape = tensor.Shape() and [_extent(each.Value()) for each in _each(tensor.Shape(), "Dim")]
    return onnx.helper.make_tensor_type_proto(tensor.ElemType(), shape)


def _extent(stored: Any) -> int | str | None:
    kind = stored and stored.DimType()
    return stored.DimValue() if kind == _FIXED else _text(stored.DimParam()) if kind == _NAMED else None
