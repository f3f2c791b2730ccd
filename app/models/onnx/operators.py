"""Finds an ONNX model's own nodes behind the names that the runtime gives its kernels."""

import re
from pathlib import Path

import onnx

from app.models.onnx import protobuf
from app.models.operators import OperatorFacts, denormals

_REWRITTEN = re.compile(r"^fused |(/\w+Fusion/?|_quant|_nchwc|_bn_nchwc|_mul_nchwc)(_token_\d+)?$")
_MOST_FUSED = 3


class OnnxNodes:
    def __init__(self, path: Path) -> None:
        self._model = protobuf.read(path)
        self._graph = graph = self._model.graph
        self._weights = {tensor.name: tensor for tensor in graph.initializer}
        self._ends = {value.name for value in (*graph.input, *graph.output)} - self._weights.keys()
        self._by_output = {name: at for at, node in enumerate(graph.node) for name in node.output}
        # The runtime makes constants into weights, and then names a nameless node by its type and place.
        computed = [(at, node) for at, node in enumerate(graph.node) if node.op_type != "Constant"]
        self._by_name = {
            node.name or f"{node.op_type}_{place}": at for place, (at, node) in enumerate(computed)
        }

    def _find(self, name: str, kind: str) -> int | None:
        if name in self._by_name or not name.endswith("_nchwc"):
            return self._by_name.get(name, self._by_name.get(_REWRITTEN.sub("", name)))
        # It is named after the last output of what it fuses.
        at = self._by_output.get(_REWRITTEN.sub("", name))
        for _ in range(_MOST_FUSED):
            if at is None or self._graph.node[at].op_type == kind:
                return at
            at = self._by_output.get(next(iter(self._graph.node[at].input), ""))
        return None

    def facts(self, name: str, kind: str) -> OperatorFacts | None:
        return None if (at := self._find(name, kind)) is None else self.facts_at(at, kind)

    def renamed(self, pattern: str) -> bytes:
        """The model with each node named by its `index` and `type`."""
        copy = onnx.ModelProto()
        copy.CopyFrom(self._model)
        for at, node in enumerate(copy.graph.node):
            node.name = pattern.format(index=at, type=node.op_type)
        return bytes(copy.SerializeToString())

    def facts_at(self, at: int, kind: str = "") -> OperatorFacts:
        """Without shapes, which the profiler knows better. A fused kernel of another kind keeps its own type."""
        node = self._graph.node[at]
        stored = (self._weights[name] for name in node.input if name in self._weights)
        weights = [
            onnx.numpy_helper.to_array(each)
            for each in stored
            if each.data_type == onnx.TensorProto.FLOAT and not each.external_data
        ]
        return OperatorFacts(
            index=at,
            type=node.op_type if node.op_type in kind or not kind else kind,
            name=node.name or node.output[0],
            inputs=[],
            outputs=[],
            macs=None,
            at_edge=not self._ends.isdisjoint([*node.input, *node.output]),
            weights=sum(each.size for each in weights),
            denormal_weights=sum(map(denormals, weights)),
        )
