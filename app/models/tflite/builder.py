"""Assembles TFLite models from the schema, so that no converter is needed."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import NDArray

from app.models.tflite.flatbuffer import integers, serialise
from benchd.catalog import Quantization

_SCHEMA_VERSION = 3


def per_tensor(scale: float, zero_point: int) -> Quantization:
    return Quantization(scales=[scale], zero_points=[zero_point], axis=0)


class ModelBuilder:
    def __init__(self) -> None:
        # Buffer 0 is the empty one, which every tensor without data points to.
        self.model = schema.ModelT(
            version=_SCHEMA_VERSION,
            operatorCodes=[],
            subgraphs=[],
            buffers=[schema.BufferT()],
            signatureDefs=[],
        )
        self._codes: dict[str, int] = {}

    def graph(self) -> "GraphBuilder":
        return GraphBuilder(self)

    def code_index(self, kind: str) -> int:
        """A kind that the schema does not know becomes a custom operator."""
        if kind not in self._codes:
            builtin = getattr(schema.BuiltinOperator, kind, schema.BuiltinOperator.CUSTOM)
            self._codes[kind] = len(self._codes)
            self.model.operatorCodes.append(
                schema.OperatorCodeT(
                    builtinCode=builtin,
                    deprecatedBuiltinCode=min(
                        builtin, schema.BuiltinOperator.PLACEHOLDER_FOR_GREATER_OP_CODES
                    ),
                    customCode=kind if builtin == schema.BuiltinOperator.CUSTOM else None,
                )
            )
        return self._codes[kind]

    def build(self) -> bytes:
        return serialise(self.model)


class GraphBuilder:
    """One subgraph. Tensors are known by their index."""

    def __init__(self, owner: ModelBuilder) -> None:
        self._owner = owner
        self._graph = schema.SubGraphT(tensors=[], inputs=[], outputs=[], operators=[])
        self.index = len(owner.model.subgraphs)
        owner.model.subgraphs.append(self._graph)

    def tensor(
        self,
        name: str,
        shape: Sequence[int],
        dtype: str = "float32",
        quantization: Quantization | None = None,
        is_variable: bool = False,
    ) -> int:
        """A dimension of -1 is dynamic, and stored as 1."""
        tensor = schema.TensorT(
            name=name,
            shape=[abs(extent) for extent in shape],
            shapeSignature=list(shape) if -1 in shape else None,
            type=getattr(schema.TensorType, dtype.upper()),
            isVariable=is_variable,
        )
        if quantization:
            tensor.quantization = schema.QuantizationParametersT(
                scale=quantization.scales,
                zeroPoint=quantization.zero_points,
                quantizedDimension=quantization.axis,
            )
        self._graph.tensors.append(tensor)
        return len(self._graph.tensors) - 1

    def input(
        self,
        name: str,
        shape: Sequence[int],
        dtype: str = "float32",
        quantization: Quantization | None = None,
    ) -> int:
        index = self.tensor(name, shape, dtype, quantization)
        self._graph.inputs.append(index)
        return index

    def constant(self, name: str, values: NDArray[Any], quantization: Quantization | None = None) -> int:
        index = self.tensor(name, values.shape, values.dtype.name, quantization)
        buffers = self._owner.model.buffers
        self._graph.tensors[index].buffer = len(buffers)
        buffers.append(schema.BufferT(data=np.frombuffer(values.tobytes(), np.uint8)))
        return index

    @property
    def last_operator(self) -> Any:
        return self._graph.operators[-1]

    def shape(self, tensor: int) -> list[int]:
        stored = self._graph.tensors[tensor]
        return integers(stored.shapeSignature or stored.shape)

    def operator(
        self, kind: str, inputs: Sequence[int], outputs: Sequence[int], options: str = "", **fields: Any
    ) -> None:
        """`options` names the schema's table, such as `Conv2DOptions`, and `fields` fill it."""
        operator = schema.OperatorT(
            opcodeIndex=self._owner.code_index(kind), inputs=list(inputs), outputs=list(outputs)
        )
        if options:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, options)
            operator.builtinOptions = getattr(schema, f"{options}T")(**fields)
        self._graph.operators.append(operator)

    def finish(self, outputs: Sequence[int], signature: str | None = None) -> None:
        """A signature calls the tensor `prefix_x:0` by the name `prefix_x`, without the port."""
        self._graph.outputs = list(outputs)
        if signature is None:
            return

        def entries(indices: Sequence[int]) -> list[Any]:
            return [
                schema.TensorMapT(name=self._graph.tensors[index].name.split(":")[0], tensorIndex=index)
                for index in indices
            ]

        self._owner.model.signatureDefs.append(
            schema.SignatureDefT(
                signatureKey=signature,
                subgraphIndex=self.index,
                inputs=entries(self._graph.inputs),
                outputs=entries(outputs),
            )
        )
