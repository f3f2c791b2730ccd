"""A user's samples for a check of outputs, read one at a time. Only child processes open them."""

from collections.abc import Iterator
from dataclasses import replace

from app.measure.datasets import archives, arrays, images
from app.measure.datasets.dataset import Dataset, Sample, invalid, within
from app.measure.inputs import ModelInputs
from app.messages import LocalFile
from app.wording import counted
from benchd import Check, Notice

__all__ = ["Dataset", "Sample", "read"]
_FIELD = "check.dataset"


def read(file: LocalFile, check: Check, model_inputs: ModelInputs) -> Dataset:
    """Checks all that it can without reading every sample. `model_inputs` has read its files."""
    input_names = {tensor.name for tensor in model_inputs.signature.inputs}
    with within(_FIELD):
        entries = archives.entries(file.path, input_names)
        files = [each for each in entries if not each.is_folder]
        if not files:
            raise invalid("the dataset is empty; add arrays, or images in a folder for each class")
        suffixes = {each.suffix for each in files}
        reader = arrays if ".npy" in suffixes and not suffixes & images.SUFFIXES else images
        dataset: Dataset = reader.read(file.path, entries, check, model_inputs)

    def samples() -> Iterator[Sample]:
        with within(_FIELD):
            yield from dataset.samples()

    warnings = list(dataset.warnings)
    if check.samples and check.samples > dataset.count:
        message = (
            f"`check.samples` is {check.samples:,}, but {file.name} has only {counted(dataset.count, 'sample')};"
            " all of them were checked"
        )
        warnings.append(Notice(code="small_dataset", message=message))
    return replace(dataset, samples=samples, warnings=warnings)
