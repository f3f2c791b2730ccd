"""Cuts some of a TFLite model's operators out as a model of their own."""

import copy
from collections.abc import Mapping, Sequence, Set
from pathlib import Path
from typing import Any

from ai_edge_litert import schema_py_generated as schema

from app.models.dataflow import PLAIN_TYPES, Dataflow, Operator
from app.models.operators import macs
from app.models.tflite import flatbuffer
from app.models.tflite.bytecode import serialise_with_bytecode
from app.models.tflite.flatbuffer import DTYPE_NAMES, integers, present
from app.models.walking import reached

_UNPACKS_WEIGHTS = {"DEQUANTIZE", "DENSIFY"}


class Slicer:
    def __init__(self, model: Path | bytes) -> None:
        self._source, self._model = model, flatbuffer.read(model)
        self._graph = self._model.subgraphs[0]
        self._unpackers: dict[int, int] = {}
        """By output, the operators that only unpack weights. Each goes with whichever slice reads it, so
        that the runtime still folds it away."""
        self.dataflow = self._read_dataflow()

    def _read_dataflow(self) -> Dataflow:
        graph = self._graph
        inputs, outputs = present(graph.inputs), present(graph.outputs)
        computed, operators = set(inputs), []
        for index, op in enumerate(graph.operators or []):
            kind, made = flatbuffer.operator_type(self._model, op)[0], present(op.outputs)
            used = tuple(tensor for tensor in present(op.inputs) if tensor in computed)
            if kind in _UNPACKS_WEIGHTS and not used and made[0] not in outputs:
                self._unpackers[made[0]] = index
            else:
                operators.append(Operator(index, kind, used, tuple(made), self._macs(kind, op)))
                computed.update(made)
        tensors = flatbuffer.every_tensor(self._model)
        stateful = any(tensor.isVariable or DTYPE_NAMES[tensor.type] == "resource" for tensor in tensors)
        odd_types = sorted({DTYPE_NAMES[graph.tensors[tensor].type] for tensor in computed} - PLAIN_TYPES)
        obstacle = None
        if stateful:
            obstacle = "it keeps state between runs"
        elif odd_types:
            obstacle = f"its {odd_types[0]} tensors cannot pass between processes"
        return Dataflow(tuple(operators), tuple(inputs), tuple(outputs), obstacle)

    def _macs(self, kind: str, op: Any) -> int:
        if kind not in ("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV"):
            return 0
        *inputs, output = (integers(self._graph.tensors[at].shape) for at in (*op.inputs, op.outputs[0]))
        return macs(kind, inputs, output) or 0

    def cut(
        self,
        operators: Set[int],
        inputs: Sequence[int],
        outputs: Sequence[int],
        shapes: Mapping[int, Sequence[int]],
    ) -> bytes:
        """`shapes` replaces stored ones, which for inner tensors may be stale or missing."""
        indices = sorted(reached(operators, self._unpackers_of))
        chosen = [copy.copy(self._graph.operators[index]) for index in indices]
        touched = (
            tensor
            for op in chosen
            for ends in (op.inputs, op.outputs, op.intermediates)
            for tensor in present(ends)
        )
        kept = sorted({*inputs, *outputs, *touched})
        moved = {-1: -1} | {tensor: position for position, tensor in enumerate(kept)}

        def renumbered(indices: Any) -> list[int]:
            return [moved[index] for index in integers(indices)]

        tensors = [copy.copy(self._graph.tensors[tensor]) for tensor in kept]
        for tensor in set(inputs) & set(shapes):
            tensors[moved[tensor]].shape = list(shapes[tensor])
        for op in chosen:
            op.inputs, op.outputs = renumbered(op.inputs), renumbered(op.outputs)
            op.intermediates = renumbered(op.intermediates) or None
        main = schema.SubGraphT(
            tensors=tensors,
            inputs=renumbered(inputs),
            outputs=renumbered(outputs),
            operators=chosen,
        )
        # Control flow names other graphs by position, so those all stay.
        graphs = [main, *self._model.subgraphs[1:]]
        needed = {tensor.buffer for graph in graphs for tensor in graph.tensors or []}
        buffers = [
            buffer if index in needed else schema.BufferT()
            for index, buffer in enumerate(self._model.buffers or [])
        ]
        version, codes = self._model.version, self._model.operatorCodes
        model = schema.ModelT(version=version, operatorCodes=codes, subgraphs=graphs, buffers=buffers)
        return serialise_with_bytecode(model, self._source)

    def _unpackers_of(self, operator: int) -> list[int]:
        inputs = present(self._graph.operators[operator].inputs)
        return [self._unpackers[tensor] for tensor in inputs if tensor in self._unpackers]
