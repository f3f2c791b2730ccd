"""The search for the first operator that departs from the reference."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from app.host.processes import Parent
from app.measure.profiling.load_spec import LoadSpec
from benchd import Notice
from benchd.quality import Divergence


def locate(
    parent: Parent,
    checked: LoadSpec,
    reference: LoadSpec,
    samples: Sequence[tuple[list[NDArray[Any]], list[NDArray[Any]]]],
    limit_s: float | None,
) -> tuple[Divergence | None, list[Notice]]:
    return None, [Notice(code="not_located", message="this version cannot locate an operator")]
