"""Checks on how a job sets up a model's inputs, for every kind of job."""

from collections.abc import Sequence

from app.errors import InvalidError
from app.intake.context import Context
from app.measure.inputs import Subject
from app.models.dimensions import declared


async def completed(subjects: Sequence[Subject], context: Context) -> Sequence[Subject]:
    """With the shapes that their files give."""
    _check_sizes(subjects, context)
    if any(subject.has_files for subject in subjects):
        subjects = await context.inspector.read_input_files(subjects)
        _check_sizes(subjects, context)
    return subjects


def _check_sizes(subjects: Sequence[Subject], context: Context) -> None:
    total, limit = max(sum(subject.sizes_bytes) for subject in subjects), context.memory_limit_bytes
    if total > limit:
        raise InvalidError(
            "invalid_shape",
            f"inputs: with these shapes they take {total:,} bytes, past the memory limit of {limit:,};"
            " use a smaller shape, or raise BENCHD_MEMORY_LIMIT_BYTES",
        )


async def check_shapes(subject: Subject, context: Context) -> None:
    request = subject.request()
    if request.shapes and (
        objection := await context.inspector.objection_to_shapes(subject.facts.format, request)
    ):
        inputs = [subject.signature.inputs[at] for at in request.shapes]
        raise InvalidError(
            "invalid_shape",
            f"inputs: the model rejects the shape {', '.join(map(str, request.shapes.values()))} ({objection}); it"
            f" declares {', '.join(f'{each.name!r} as {declared(each)}' for each in inputs)}, where only -1 is meant"
            " to change",
        )
