"""A model's outputs as real numbers, and what one run alone shows about them."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.measure import feeds
from app.measure.quality.figures import worst
from app.runtimes.protocol import Session
from benchd.catalog import Signature, TensorInfo
from benchd.quality import OutputQuality, Quality


def real(stored: NDArray[Any], tensor: TensorInfo) -> NDArray[Any]:
    """As float64. Strings stay strings, and a complex number becomes its two parts."""
    if tensor.dtype == "string" or stored.dtype.kind in "SU":
        return stored
    if stored.dtype.kind == "O":
        return np.concatenate([np.empty(0), *_numbers(stored.tolist())])
    if stored.dtype.kind == "c":
        stored = np.stack([stored.real, stored.imag], axis=-1)
    return np.asarray(feeds.dequantise(stored, tensor), np.float64)


def _numbers(value: Any) -> Iterator[NDArray[Any]]:
    """Those in an ONNX sequence or map."""
    if isinstance(value, list | Mapping):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _numbers(item)
    elif np.asarray(value).dtype.kind in "biuf":
        yield np.ravel(value)


def is_finite(values: NDArray[Any]) -> bool:
    """It makes no copy, since an output can be most of a worker's memory."""
    return values.dtype.kind != "f" or bool(np.isfinite([values.min(initial=0), values.max(initial=0)]).all())


def of_last_run(session: Session, signature: Signature) -> Quality | None:
    """None if the runtime cannot hand over an output, as for a type that numpy lacks."""
    outputs = []
    for at, tensor in enumerate(signature.outputs):
        try:
            view = session.viewer(at, output=True)
            values = view() if view else None
            if not isinstance(values, np.ndarray) or values.dtype.kind not in "biuf":
                values = real(session.read(at), tensor)
        except (ValueError, RuntimeError):
            return None
        outputs.append(OutputQuality(name=tensor.name, finite=is_finite(values), empty=not values.size))
    return Quality(**worst(outputs), samples=1, source="inputs", outputs=outputs)
