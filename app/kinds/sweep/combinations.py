"""The combinations of a sweep, as jobs and in words."""

import json
from collections.abc import Mapping
from typing import Any

from app.analysis.series import named_combinations
from app.errors import InvalidError
from app.messages import LocalFile
from app.models.binding import input_position, select_signature
from app.wording import told_apart
from benchd import InputSpec, LatencyJob, SweepJob


def job_for(job: SweepJob, settings: Mapping[str, Any], files: Mapping[str, LocalFile]) -> LatencyJob:
    single = job.job_for(settings)
    if "shape" not in settings:
        return single
    signature = select_signature(files[single.model].model_facts, single.signature)
    if not signature.inputs:
        raise InvalidError("invalid_shape", "sweep.shape: the model has no input; leave it out")
    key = next(
        (key for key in single.inputs if input_position(signature, key) == 0), signature.inputs[0].name
    )
    spec = single.inputs.get(key, InputSpec()).model_copy(update={"shape": settings["shape"]})
    return single.model_copy(update={"inputs": single.inputs | {key: spec}})


def labels(job: SweepJob, files: Mapping[str, LocalFile]) -> list[str]:
    """One for each combination, and no two alike."""
    names = {ref: file.name for ref, file in files.items()}

    def words(value: Any) -> str:
        if isinstance(value, dict):
            return " ".join(f"{key}:{words(item)}" for key, item in value.items() if item is not None)
        if isinstance(value, str):
            return names.get(value, value)
        return json.dumps(value, separators=(",", ":"))

    def label(settings: Mapping[str, Any]) -> str:
        return " ".join(f"{key.removeprefix('dimensions.')}={words(each)}" for key, each in settings.items())

    return told_apart([label(settings) for settings in named_combinations(job.sweep, names)])
