"""The inputs of a check, as real values: a dataset, the job's own inputs, or random ones."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.measure import datasets, feeds
from app.measure.inputs import ModelInputs
from app.messages import LocalFile
from benchd import Check, Fill, LatencyJob, Notice
from benchd.catalog import TensorInfo

_A_FEW = 4
_MOST_CLIPPED = 0.05
Twins = Mapping[int, Sequence[TensorInfo]]
"""For each input of the checked model, the same input in the job's other models. The reference's comes first."""


class Sample(NamedTuple):
    arrays: list[NDArray[Any]]
    label: int | None = None
    counts: bool = True
    """If not, it is only checked for NaN, infinity and emptiness."""


@dataclass(frozen=True)
class Samples:
    source: Literal["dataset", "inputs", "random"]
    count: int
    shapes: list[list[int]]
    stream: Callable[[Twins], Iterator[Sample]]
    copies: int = 1
    """How often each sample is repeated to fill the model's batch."""
    largest_label: int | None = None
    warnings: list[Notice] = field(default_factory=list)
    """They are complete when the stream has ended."""


def chosen(job: LatencyJob, model_inputs: ModelInputs, files: Mapping[str, LocalFile]) -> Samples:
    check = job.check or Check()
    if check.dataset:
        return _of_dataset(files[check.dataset], check, model_inputs)
    if model_inputs.has_files:
        return own(model_inputs)
    count = check.samples or _A_FEW

    def stream(twins: Twins) -> Iterator[Sample]:
        yield Sample(_real(model_inputs), counts=False)  # The timed inputs must not break the outputs either.
        for at in range(count):
            yield Sample(_random(model_inputs.refilled(Fill.RANDOM, job.seed + 1 + at), twins))

    return Samples("random", count, model_inputs.shapes, stream)


def own(model_inputs: ModelInputs) -> Samples:
    return Samples("inputs", 1, model_inputs.shapes, lambda twins: iter([Sample(_real(model_inputs))]))


def _real(model_inputs: ModelInputs) -> list[NDArray[Any]]:
    return [
        feeds.dequantise(model_inputs.values(at), tensor)
        for at, tensor in enumerate(model_inputs.signature.inputs)
    ]


def _random(model_inputs: ModelInputs, twins: Twins) -> list[NDArray[Any]]:
    """A quantised input shows the range that a model was made for, and the reference's is the one to trust."""
    arrays = _real(model_inputs)
    for at, tensor in enumerate(model_inputs.signature.inputs):
        twin = next((each for each in twins.get(at, ()) if _has_one_scale(each)), None)
        if twin and model_inputs.is_filled(at) and not tensor.valid_range:
            random = np.random.default_rng([model_inputs.seed, at])
            arrays[at] = feeds.dequantise(
                feeds.uniform(twin, arrays[at].shape, feeds.held(twin), random), twin
            )
    return arrays


def _has_one_scale(tensor: TensorInfo) -> bool:
    return bool(tensor.quantization and len(tensor.quantization.scales) == 1)


def _of_dataset(file: LocalFile, check: Check, model_inputs: ModelInputs) -> Samples:
    dataset, tensors = datasets.read(file, check, model_inputs), model_inputs.signature.inputs
    warnings = list(dataset.warnings)

    def stream(twins: Twins) -> Iterator[Sample]:
        others = {at: [each for each in twins.get(at, ()) if _has_one_scale(each)] for at in dataset.shapes}
        source = dataset
        has_own_range = any(model_inputs.spec(at).pixel_range for at in dataset.shapes)
        if not (has_own_range or check.pixel_range or check.pixel_mean or check.pixel_std):
            # All of a job's models must see an image as the same real values.
            twin = next((each for at in others for each in others[at] if not tensors[at].quantization), None)
            if twin and dataset.has_images:
                source = datasets.read(
                    file, check.model_copy(update={"pixel_range": feeds.held(twin)}), model_inputs
                )
        # A reference that clips its inputs is less accurate, which flatters the checked model.
        takers = {at: [tensors[at], *twins.get(at, ())[:1]] for at in dataset.shapes}
        arrays, clipped = _real(model_inputs), {at: np.zeros(len(each)) for at, each in takers.items()}
        for sample in source.samples():
            for at, values in sample.arrays.items():
                owner = next((each for each in (tensors[at], *others[at]) if _is_stored(values, each)), None)
                arrays[at] = feeds.dequantise(values, owner) if owner else values
                clipped[at] += [
                    feeds.saturated_share(arrays[at], each) / dataset.count for each in takers[at]
                ]
            yield Sample(list(arrays), sample.label)
        for at, shares in clipped.items():
            if shares.max() > _MOST_CLIPPED:
                most = int(shares.argmax())
                warnings.append(_clipping(takers[at][most], shares[most], is_own=most == 0))

    shapes = [dataset.shapes.get(at, shape) for at, shape in enumerate(model_inputs.shapes)]
    return Samples("dataset", dataset.count, shapes, stream, dataset.copies, dataset.largest_label, warnings)


def _is_stored(values: NDArray[Any], tensor: TensorInfo) -> bool:
    return bool(tensor.quantization) and values.dtype.name == tensor.dtype


def _clipping(tensor: TensorInfo, share: float, *, is_own: bool) -> Notice:
    name = repr(tensor.name) if is_own else f"the other model's {tensor.name!r}"
    low, high = feeds.held(tensor)
    message = (
        f"{share:.0%} of the dataset's values lie outside the range of {name} ({low:.4g} to {high:.4g}), and"
        f" were clipped; save real values in that range, or {tensor.dtype} as the model stores it"
    )
    return Notice(code="dataset_clipped", message=message)
