"""Turns a dataset's images into the values of one input."""

import contextlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.errors import InvalidError
from app.measure import feeds, input_files
from app.measure.datasets import shapes
from app.measure.datasets.dataset import invalid, quoted, within
from app.measure.inputs import ModelInputs
from app.measure.quality.layouts import described, value_kind
from app.wording import counted, listing
from benchd import Check, InputSpec, Notice
from benchd.fields import quote

_MOST_OPEN_PIXELS = 4096 * 4096


class ImageInput:
    """The input that gets the images. A model is loaded with one shape, so the first image sets any open size."""

    def __init__(self, first: Any, check: Check, model_inputs: ModelInputs) -> None:
        self.position = at = _position(model_inputs)
        shapes.check_left_out([at], model_inputs, "use a .npz file")
        tensor, (shape, unset) = model_inputs.signature.inputs[at], model_inputs.size(at)
        height, width, channels = input_files.image_axes(tensor, shape, unset)
        if {height, width} & set(unset) and first.width * first.height > _MOST_OPEN_PIXELS:
            raise invalid(
                f"the size of {quote(tensor.name)} is open, and the first image has more than {_MOST_OPEN_PIXELS:,}"
                " pixels; set the input's shape"
            )
        pixel_range = check.pixel_range or model_inputs.spec(at).pixel_range
        self._spec = InputSpec(file="image", pixel_range=pixel_range)
        with within("`check.pixel_range`"):
            feeds.check_spec(self._spec, tensor)
        is_normalised, is_real = bool(check.pixel_mean or check.pixel_std), value_kind(tensor) == "real"
        if is_normalised and not is_real:
            raise invalid(
                f"the input {described(tensor, shape)} takes whole pixels; leave `pixel_mean` and `pixel_std` out"
            )
        if is_real and (pixel_range or is_normalised or feeds.element_type(tensor).itemsize > 1):
            # The reference must get the values before this model's type rounds and clips them.
            tensor = tensor.model_copy(update={"dtype": "float64", "quantization": None})
        self._tensor = tensor

        batch = None if 0 in (height, channels) else shapes.batch_of(model_inputs, at)
        single = [1, *shape[1:]] if batch else shape
        single = list(input_files.image(first, "", tensor, self._spec, single, unset).values.shape)
        self._fit = shapes.Fit(single, batch=batch)
        self.copies = shapes.copies_for({at: self._fit}, model_inputs)
        self.shape = self._fit.filled(self.copies)
        shapes.check_shared_dimensions({at: self.shape}, model_inputs)
        self._unset = [axis for axis in unset if single[axis] != 1]  # Else a later image would set it.
        self._normalisation = _normalisation(check, pixel_range, single, channels) if is_normalised else None

        message = (
            f"the size of {quote(tensor.name)} is open, so each image was resized to the first one's"
            f" {single[width]}x{single[height]}; set the input's shape to choose the size"
        )
        self.warnings = [Notice(code="dataset_resized", message=message)] if shape[1:] != single[1:] else []

    def values(self, picture: Any) -> NDArray[Any]:
        values = input_files.image(picture, "", self._tensor, self._spec, self._fit.shape, self._unset).values
        if self._normalisation:
            mean, deviation = self._normalisation
            values = (values - mean) / deviation
        return self._fit.of(values, self.copies)


def _position(model_inputs: ModelInputs) -> int:
    tensors, pictures = model_inputs.signature.inputs, []
    for at, tensor in enumerate(tensors):
        with contextlib.suppress(InvalidError):
            input_files.image_axes(tensor, *model_inputs.size(at))
            pictures.append(at)
    if not pictures:
        inputs = listing(list(map(described, tensors, model_inputs.shapes)))
        raise invalid(
            f"the zip holds images, but no input is a picture of 1, 3 or 4 channels: the model takes {inputs};"
            " give the input's `shape`, or use a .npz file"
        )
    free = [at for at in pictures if not model_inputs.spec(at).sources] or pictures
    if len(free) > 1:
        raise invalid(
            f"each of {quoted([tensors[at].name for at in free])} could take the images; under `inputs`, give a"
            " `value` or `file` to all but one, or use a .npz file"
        )
    return free[0]


def _normalisation(
    check: Check, pixel_range: tuple[float, float] | None, shape: list[int], channels: int | None
) -> tuple[NDArray[Any], NDArray[Any]]:
    """The mean and the standard deviation, shaped to broadcast against the input."""
    count = 1 if channels is None else shape[channels]
    mean, deviation = check.pixel_mean or [0], check.pixel_std or [1]
    for field, values in (("pixel_mean", mean), ("pixel_std", deviation)):
        if len(values) not in (1, count):
            raise invalid(
                f"`check.{field}` has {len(values)} values, but the input has {counted(count, 'channel')};"
                " give one value, or one for each channel"
            )
    if not pixel_range and max(mean) > 1:
        raise invalid(
            f"`check.pixel_mean` has {max(mean):g}, but pixels run from 0 to 1; set `check.pixel_range` to [0, 255]"
        )
    along = [-1 if axis == channels else 1 for axis in range(len(shape))]
    return np.reshape(mean, along), np.reshape(deviation, along)
