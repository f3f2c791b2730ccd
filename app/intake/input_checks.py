"""Checks on how a job sets up a model's inputs, for every kind of job."""

from collections.abc import Sequence

from app.errors import InvalidError
from app.intake.context import Context
from app.measure.inputs import ModelInputs
from app.models.dimensions import declared


async def completed(input_sets: Sequence[ModelInputs], context: Context) -> Sequence[ModelInputs]:
    """Reads the input files, which may decide shapes, and checks the inputs' size."""
    _check_sizes(input_sets, context)
    if any(model_inputs.has_files for model_inputs in input_sets):
        input_sets = await context.inspector.read_input_files(input_sets)
        _check_sizes(input_sets, context)
    return input_sets


def _check_sizes(input_sets: Sequence[ModelInputs], context: Context) -> None:
    total = max(sum(model_inputs.sizes_bytes) for model_inputs in input_sets)
    if total > (limit := context.memory_limit_bytes):
        raise InvalidError(
            "invalid_shape",
            f"inputs: with these shapes they take {total:,} bytes, past the memory limit of {limit:,};"
            " use a smaller shape, or raise BENCHD_MEMORY_LIMIT_BYTES",
        )


async def check_shapes(model_inputs: ModelInputs, context: Context) -> None:
    request = model_inputs.request()
    if request.shapes and (
        load_error := await context.inspector.shape_error(model_inputs.facts.format, request)
    ):
        inputs = [model_inputs.signature.inputs[at] for at in request.shapes]
        raise InvalidError(
            "invalid_shape",
            f"inputs: the model rejects the shape {', '.join(map(str, request.shapes.values()))} ({load_error}); it"
            f" declares {', '.join(f'{each.name!r} as {declared(each)}' for each in inputs)}, where only -1 is meant"
            " to change",
        )
