"""Decides whether a tensor is further from the reference's than rounding explains."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from numpy.typing import NDArray

from app.measure.quality.figures import Differences

FLOAT_DB, QUANTISED_DB = 30, 12
"""One operator's least SNR. Sound ones reach about 60 dB in 16-bit floats, and 20 to 45 dB in 8 bits."""
_MASKED = -1e4
"""Any number from here down masks a place. Which one it is depends on the type."""
_UNIT_STEP = 1 / 128
"""What 8 bits resolve between -1 and 1."""


class Verdict(NamedTuple):
    departs: bool
    snr_db: float | None


def judged(
    samples: Iterable[tuple[NDArray[Any], NDArray[Any]]], *, is_quantised: bool, is_squashed: bool
) -> Verdict:
    """Each sample has the checked model's real values, and the reference's in the same shape."""
    differences = Differences()
    for actual, expected in samples:
        counts = ~((actual <= _MASKED) & (expected <= _MASKED))
        differences.add(actual[counts], expected[counts])
    snr_db = differences.figures().get("snr_db")
    # A softmax over many places has only small values, and a sound one rounds most of them to 0.
    allowed = _UNIT_STEP if is_quantised and is_squashed else 0
    if differences.identical or (differences.is_measurable and differences.max_abs_error <= allowed):
        return Verdict(False, snr_db)
    return Verdict(snr_db is None or snr_db < (QUANTISED_DB if is_quantised else FLOAT_DB), snr_db)
