"""Reads the features of a TFLite model's operators, from which its latency is predicted."""

from dataclasses import replace

from app.errors import InvalidError, RunError
from app.host.processes import Parent
from app.models.features import Features
from app.models.operators import OperatorFacts
from app.models.tflite import flatbuffer
from app.models.tflite.features import features_of
from app.runtimes.litert.adapter import INTERPRETERS
from app.runtimes.protocol import Load


def read_features(parent: Parent, request: Load) -> list[tuple[OperatorFacts, Features]]:
    """The runtime works out the inner tensors' shapes, but runs nothing."""
    model = flatbuffer.with_graph_first(request.model, request.subgraph)
    parsed = flatbuffer.read(model)
    try:
        session = INTERPRETERS.load(replace(request, model=model, subgraph=0, default_delegate=False))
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
