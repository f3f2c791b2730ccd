"""Holds a latency job against its model, and fills in the defaults that depend on it."""

import asyncio
import math
from collections.abc import Mapping

from app import runtimes
from app.engine import feeds
from app.engine.messages import LocalFile
from app.errors import InvalidError
from app.graph.binding import bind_inputs, select_signature, unsized_inputs
from app.intake.context import Context
from app.runtimes.protocol import Load
from benchd import InputSpec, LatencyJob, Notice
from benchd.catalog import Signature, TensorInfo


async def prepare(job: LatencyJob, context: Context) -> tuple[LatencyJob, list[Notice]]:
    settings = context.settings
    for field, runs in (("iterations", job.iterations), ("warmup", job.warmup)):
        if runs and runs > settings.max_iterations:
            raise InvalidError(
                "too_many_iterations",
                f"{field}: it is past the limit of {settings.max_iterations:,} runs; ask for fewer,"
                " or raise BENCHD_MAX_ITERATIONS",
            )
    model = context.files[job.refs()[0]]
    runtime = job.runtime or runtimes.DEFAULT_FOR_FORMAT[model.model_facts.format]
    signature = select_signature(model.model_facts, job.signature)
    files = {ref.text: file for ref, file in context.files.items() if ref.kind == "file"}

    inputs, shapes = {}, {}
    for position, (key, spec) in bind_inputs(signature, job.inputs).items():
        tensor = signature.inputs[position]
        try:
            inputs[key] = spec = await asyncio.to_thread(_complete, spec, tensor, files)
        except InvalidError as error:
            raise InvalidError(error.code, f"inputs.{key}: {error}") from None
        if spec.shape is not None and spec.shape != tensor.shape:
            shapes[position] = spec.shape
    fed = [shapes.get(position, tensor.shape) for position, tensor in enumerate(signature.inputs)]
    _check_size(signature, fed, settings.memory_limit_bytes)
    _check_batch_axis(job.batch_axis, fed)
    if shapes and (
        objection := await context.inspector.objection_to_shapes(
            runtime, Load(model.path, signature.subgraph, shapes=shapes)
        )
    ):
        declared = ", ".join(
            f"{signature.inputs[at].name!r} as {signature.inputs[at].shape_signature}" for at in shapes
        )
        raise InvalidError(
            "invalid_shape",
            f"inputs: the model rejects the shape {', '.join(map(str, shapes.values()))} ({objection});"
            f" it declares {declared}, where only -1 is meant to change",
        )
    sized = {position for position, (_, spec) in bind_inputs(signature, inputs).items() if spec.shape}
    return (
        job.model_copy(
            update={
                "name": job.name or model.name,
                "runtime": runtime,
                "signature": signature.name,
                "inputs": inputs,
            }
        ),
        unsized_inputs([tensor for position, tensor in enumerate(signature.inputs) if position not in sized]),
    )


def _complete(spec: InputSpec, tensor: TensorInfo, files: Mapping[str, LocalFile]) -> InputSpec:
    for number in spec.range or ([] if spec.value is None else [spec.value]):
        feeds.check_value(number, tensor)
    if spec.file:
        values = feeds.open_array(files[spec.file].path)
        feeds.check_array(values, tensor)
        if spec.shape not in (None, list(values.shape)):
            raise InvalidError(
                "invalid_shape",
                f"`shape` is {spec.shape} but the file's is {list(values.shape)}; leave `shape` out",
            )
        spec = spec.model_copy(update={"shape": list(values.shape)})
    if spec.shape is not None and tensor.shape and len(spec.shape) != len(tensor.shape):
        raise InvalidError(
            "invalid_shape",
            f"the shape {spec.shape} has {len(spec.shape)} dimensions, but the input has {len(tensor.shape)};"
            f" give one like {tensor.shape}",
        )
    return spec


def _check_size(signature: Signature, shapes: list[list[int]], limit_bytes: int) -> None:
    sizes = zip(signature.inputs, shapes, strict=True)
    total = sum(math.prod(shape) * feeds.element_type(tensor).itemsize for tensor, shape in sizes)
    if total > limit_bytes:
        raise InvalidError(
            "invalid_shape",
            f"inputs: with these shapes they take {total:,} bytes, past the memory limit of {limit_bytes:,};"
            " use a smaller shape, or raise BENCHD_MEMORY_LIMIT_BYTES",
        )


def _check_batch_axis(axis: int, shapes: list[list[int]]) -> None:
    rank = len(shapes[0]) if shapes else 0
    if axis >= rank:
        raise InvalidError(
            "invalid_batch_axis",
            f"batch_axis: the first input has {rank} dimensions; use an axis below that, or -1 for none",
        )
