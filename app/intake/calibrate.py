"""Validates a calibrate job against its models."""

from collections.abc import Mapping
from typing import TypeVar

from app import models, runtimes
from app.errors import InvalidError
from app.intake import input_checks
from app.intake.context import Context, Prepared
from app.measure.inputs import ModelInputs
from app.messages import LocalFile
from app.models.dimensions import settable
from benchd import CalibrateJob, Device, Notice, Runtime
from benchd.costs import Backend
from benchd.fields import quote, suggest

_Asked = TypeVar("_Asked", bound=Backend)


def _check_format(field: str, file: LocalFile) -> None:
    format = models.named(file.model_facts.format)
    fix = "time it" if format.keeps_cache else "time its operators with `profiling_level`"
    if not any(each.calibrator for each in runtimes.RUNTIMES if each.format == format.name):
        cause = f"are for TFLite and ONNX models, and {file.name} is {format.name}"
    elif file.model_facts.external_files:
        cause = f"are for models in one file, and {file.name} keeps its weights in others"
    elif models.is_ort(file.path):
        cause = f"need the .onnx file, and {file.name} is in the .ort format"
    else:
        return
    raise InvalidError("wrong_format", f"{field}: costs and predictions {cause}; {fix} in a latency job")


def with_runtime(asked: _Asked, files: Mapping[str, LocalFile]) -> _Asked:
    """Unless it names one, it gets the default of its models' format. `files` are by field."""
    for field, file in files.items():
        _check_format(field, file)
    formats = {file.model_facts.format: file.name for file in files.values()}
    if len(formats) > 1:
        raise InvalidError(
            "wrong_format",
            f"models: {' and '.join(formats.values())} need different runtimes; calibrate each format in its own job",
        )
    format = next(iter(formats), "onnx" if asked.runtime == Runtime.ONNXRUNTIME else "tflite")
    runtime = runtimes.runtime_for(format, asked.runtime if "runtime" in asked.model_fields_set else None)
    if format == "onnx" and asked.device != Device.CPU:
        raise InvalidError(
            "wrong_format",
            f"device: costs and predictions for ONNX are only for the CPU; time the model on the {asked.device} in a"
            " latency job",
        )
    return asked.model_copy(update={"runtime": Runtime(runtime)})


def resolved(job: CalibrateJob, context: Context) -> CalibrateJob:
    """With the runtime that it will use."""
    return with_runtime(job, {ref.field: context.files[ref] for ref in job.refs()})


async def prepare(job: CalibrateJob, context: Context) -> Prepared:
    job, names, warnings = resolved(job, context), set[str](), list[Notice]()
    for file in (context.files[ref] for ref in job.refs()):
        await input_checks.completed([model_inputs := ModelInputs.to_calibrate(job, file)], context)
        names |= settable(tensors := model_inputs.signature.inputs)
        if settable(tensors) and model_inputs.unset_inputs:
            message = (
                f"{file.name} runs with the shapes {model_inputs.shapes}; give real sizes in `dimensions`"
            )
            warnings.append(Notice(code="dynamic_shape", message=message))
    for unknown in job.dimensions.keys() - names:
        fix = suggest(unknown, sorted(names)) if names else "leave it out"
        raise InvalidError(
            "unknown_dimension", f"dimensions: no model has the dimension {quote(unknown)}; {fix}"
        )
    return Prepared(job.model_copy(update={"name": job.name or f"calibration of {job.backend}"}), warnings)
