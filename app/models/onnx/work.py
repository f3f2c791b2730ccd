"""Which ONNX operators do more or less work according to their inputs' values."""

import contextlib
import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import onnx.inliner
from numpy.typing import NDArray

from app.models.influence import Effect, Influence, Step, onwards
from app.models.onnx.protobuf import everywhere
from app.models.roles import Axis, Roles
from benchd.catalog import TensorInfo

_MOST_ELEMENTS = 2**17
"""A larger constant is a weight."""
_EFFECTS = {
    **dict.fromkeys(("Cast", "CastLike", "Identity", "Floor", "Ceil", "Round", "Clip", "Relu"), Effect.KEEP),
    **dict.fromkeys(
        ("Reshape", "Squeeze", "Unsqueeze", "Flatten", "Transpose", "Expand", "Tile"), Effect.KEEP
    ),
    **dict.fromkeys(
        ("Gather", "Slice", "Split", "ReduceMax", "ReduceMin", "OptionalGetElement"), Effect.KEEP
    ),
    **dict.fromkeys(("ReduceProd", "CumSum", "Abs", "Sqrt", "Pow", "Reciprocal"), Effect.GROW),
    **dict.fromkeys(("Shape", "Size", "EyeLike", "RandomNormalLike", "RandomUniformLike"), Effect.SHAPE),
    **dict.fromkeys(("Min", "Max"), Effect.BOUND),
    "Concat": Effect.JOIN,
    "ReduceSum": Effect.SUM,
    "Add": Effect.ADD,
    "Sub": Effect.SUBTRACT,
    "Mul": Effect.MULTIPLY,
    "Div": Effect.DIVIDE,
    "Not": Effect.NOT,
    "Range": Effect.RANGE,
}
_COMPARISONS = {"Equal": "==", "Less": "<", "LessOrEqual": "<=", "Greater": ">", "GreaterOrEqual": ">="}
_STEERED = {
    **dict.fromkeys(("NonZero", "Unique"), slice(1)),
    **dict.fromkeys(("Compress", "MoE", "QMoE"), slice(1, 2)),
    **dict.fromkeys(("NonMaxSuppression", "BeamSearch", "WhisperBeamSearch", "GreedySearch"), slice(None)),
}
_SIZES = {
    "Tile": 1,
    "Expand": 1,
    "ConstantOfShape": 0,
    "Range": 1,
    "Resize": 3,
    "NonMaxSuppression": 2,
    "Loop": 0,
}
_LENGTHS = {
    # The input that holds the length, and the inputs and axes whose extents add up to it.
    **dict.fromkeys(("LSTM", "GRU", "RNN", "DynamicQuantizeLSTM", "AttnLSTM"), (4, {0: 0})),
    "ReverseSequence": (1, {0: 0}),
    "Attention": (6, {1: -2}),
    "com.microsoft.Attention": (3, {0: 1, 4: 3}),
    "QAttention": (5, {0: 1, 8: 3}),
    "MultiHeadAttention": (4, {1: 1, 6: 2}),
}


def _graphs(graph: Any) -> Iterator[Any]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _graphs(attribute.g)


def _names(values: Sequence[Any]) -> list[str]:
    return [value.name for value in values]


def _shapes(model: onnx.ModelProto) -> dict[str, list[int | str | None]]:
    shapes: dict[str, list[int | str | None]] = {}
    for graph in _graphs(model.graph):
        for value in (*graph.output, *graph.value_info, *graph.input):
            if dimensions := value.type.tensor_type.shape.dim:
                shapes[value.name] = [
                    each.dim_value if each.dim_value > 0 else each.dim_param or None for each in dimensions
                ]
        shapes |= {tensor.name: list(tensor.dims) for tensor in graph.initializer}
    return shapes


class _Tracer:
    def __init__(self, model: onnx.ModelProto) -> None:
        self._model, self._declared = model, _shapes(model)
        self._constants = {
            tensor.name: tensor for each in _graphs(model.graph) for tensor in each.initializer
        }
        self._influence = Influence(self._constant)
        self.roles = Roles(self._influence, lambda name: self._inferred.get(name, []))

    def _constant(self, name: str) -> NDArray[Any] | None:
        tensor = self._constants.get(name)
        if not tensor or tensor.external_data or math.prod(tensor.dims) > _MOST_ELEMENTS:
            return None
        with contextlib.suppress(ValueError):  # The runtime says best what is wrong with it.
            values: NDArray[Any] = onnx.numpy_helper.to_array(tensor)
            return values if values.dtype.kind in "biuf" else None
        return None

    @functools.cached_property
    def _inferred(self) -> dict[str, list[int | str | None]]:
        """Few models need it."""
        try:
            return _shapes(onnx.shape_inference.infer_shapes(self._model, data_prop=True))
        except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
            return self._declared

    def _integers(self, name: str) -> list[int] | None:
        values = self._constant(self._influence.chain(name)[-1])  # type: ignore[arg-type]
        return None if values is None or values.dtype.kind == "f" else values.ravel().tolist()

    def trace(self, graph: Any) -> None:
        for node in graph.node:
            attributes = {attribute.name: attribute for attribute in node.attribute}
            for attribute in attributes.values():
                if attribute.HasField("g"):
                    self.trace(attribute.g)
            given = {at: name for at, name in enumerate(node.input) if name}
            if node.op_type == "Constant":
                self._note_constant(node.output[0], attributes)
            elif node.op_type == "If":
                self._branch(node, attributes["then_branch"].g, attributes["else_branch"].g)
            elif node.op_type == "Loop":
                self._loop(node, attributes["body"].g)
            else:
                self._compute(node, given, attributes)
            self._note_uses(node, given, attributes)

    def _note_constant(self, name: str, attributes: Mapping[str, Any]) -> None:
        if "value" in attributes:
            self._constants[name] = attributes["value"].t
        for key in attributes.keys() & {"value_int", "value_ints", "value_float", "value_floats"}:
            values = np.array(onnx.helper.get_attribute_value(attributes[key]))
            self._constants[name] = onnx.numpy_helper.from_array(values)

    def _compute(self, node: Any, given: Mapping[int, str], attributes: Mapping[str, Any]) -> None:
        kind, inputs = node.op_type, list(given.values())
        picks: Sequence[int] | None = () if kind == "Split" else None
        if kind in ("Gather", "Slice"):
            picked = self._integers(given.get(1, "")) or []
            picks = picked if kind == "Gather" else onwards(picked)
        elif kind == "Shape" and "start" in attributes:
            picks = onwards([attributes["start"].i])
        elif kind == "CastLike":
            inputs = inputs[:1]
        inputs += [
            name for each in attributes.values() if each.HasField("g") for name in _names(each.g.output)
        ]
        effect = _EFFECTS.get(kind, Effect.OTHER) if inputs else Effect.OTHER
        outputs = [name for name in node.output if name]
        if kind == "TopK":  # PyTorch sorts the lengths of a packed sequence with it.
            self._influence.add(Step(Effect.KEEP, inputs), [outputs.pop(0)])
        self._influence.add(Step(effect, inputs, picks, _COMPARISONS.get(kind)), outputs)

    def _branch(self, node: Any, then: Any, otherwise: Any) -> None:
        # Each branch hands over its outputs under keys of its own, since both may name the same outer tensor.
        ends = [[(node.output[0], side, at) for at in range(len(node.output))] for side in ("then", "else")]
        for keys, graph in zip(ends, (then, otherwise), strict=True):
            for key, inner, outer in zip(keys, _names(graph.output), node.output, strict=False):
                self._influence.add(Step(Effect.KEEP, [inner]), [key])
                self._influence.add(Step(Effect.OTHER, [node.input[0], key]), [outer])
        self.roles.branch(node.input[0], "If", *ends)

    def _loop(self, node: Any, body: Any) -> None:
        (counter, *carried), results = _names(body.input), _names(body.output)
        for inner, first, later in zip(carried, node.input[1:], results, strict=False):
            self._influence.add(Step(Effect.OTHER, [first, later]), [inner])
        conditions = [name for name in (*node.input[:2], results[0]) if name]
        for outer, inner in zip(node.output, results[1:], strict=False):
            self._influence.add(Step(Effect.OTHER, [inner, *conditions]), [outer])
        self.roles.loop(conditions, "Loop")
        for each in body.node if node.input[0] else ():
            if each.op_type == "Gather" and self._influence.chain(each.input[1])[-1] == counter:
                axis = next((attribute.i for attribute in each.attribute if attribute.name == "axis"), 0)
                self.roles.length(node.input[0], "Loop", [(each.input[0], axis)])

    def _note_uses(self, node: Any, given: Mapping[int, str], attributes: Mapping[str, Any]) -> None:
        kind, roles = node.op_type, self.roles
        if kind in _STEERED:
            roles.steers(filter(None, node.input[_STEERED[kind]]), kind)
        if _SIZES.get(kind) in given:
            roles.size(given[_SIZES[kind]], kind)
        if kind in ("Resize", "Upsample") and (scales := 1 if len(node.input) == 2 else 2) in given:
            roles.scale(given[scales], kind)
        elif kind == "Range":
            roles.start(given[0])
        elif kind == "TensorScatter" and 2 in given:
            roles.start(given[2])
        elif kind == "Slice" and 2 in given:
            roles.start(given[1])
            axes = self._integers(given[3]) if 3 in given else range(len(self._integers(given[1]) or []))
            roles.ends(given[2], kind, [(given[0], axis) for axis in axes or []])
        elif kind == "GroupQueryAttention" and given.keys() >= {5, 6}:
            roles.length(given[5], kind, attended := self._attended(given), -1)
            roles.length(given[6], kind, attended)
        elif found := _LENGTHS.get(f"{node.domain}.{kind}") or _LENGTHS.get(kind):
            position, axes_by_input = found
            moved = next((attributes[key].i for key in ("layout", "time_axis") if key in attributes), 0)
            if position in given:
                parts = [(given[at], axis + moved) for at, axis in axes_by_input.items() if at in given]
                roles.length(given[position], kind, parts or [(given[0], 1)])

    def _attended(self, given: Mapping[int, str]) -> list[Axis]:
        """A cache of a fixed size has room for the new tokens. A dynamic one grows by them."""
        if 3 not in given:
            return [(given[0], 1)]
        is_fixed = any(isinstance(extent, int) for extent in self._declared.get(given[3], [])[2:3])
        return [(given[3], 2)] if is_fixed else [(given[3], 2), (given[0], 1)]


def annotated(model: onnx.ModelProto, inputs: Sequence[TensorInfo]) -> list[TensorInfo]:
    """The inputs with their roles. It drops the model's weights, since inlining and inference copy the model."""
    for tensor in everywhere(model, onnx.TensorProto):
        if math.prod(tensor.dims) > _MOST_ELEMENTS:
            tensor.ClearField("raw_data")
    try:
        model = onnx.inliner.inline_local_functions(model) if model.functions else model
        tracer = _Tracer(model)
        tracer.trace(model.graph)
        return tracer.roles.annotated({info.name: info for info in inputs}, _names(model.graph.output))
    except (LookupError, ValueError, RuntimeError, onnx.checker.ValidationError):
        # A node is malformed, or is a custom one with a standard name.
        return list(inputs)
