"""The runner's part of the search for the first operator that departs from the reference."""

from functools import partial

from app.errors import ServiceError
from app.host.processes import Parent, ask
from app.measure.locating.finding import Finding
from app.measure.locating.search import Samples, search
from app.measure.profiling.load_spec import LoadSpec
from benchd import Notice


def locate(
    parent: Parent, checked: LoadSpec, reference: LoadSpec, samples: Samples, limit_s: float
) -> Finding:
    """A search that fails costs a warning, and not the result. Each sample has the stored inputs of both models."""
    call = partial(search, checked=checked, reference=reference, samples=samples)
    try:
        return ask(parent, call, "comparing the operators", limit_s)
    except ServiceError as error:
        fix = "; raise the job's time limit" if error.code == "timeout" else ""
        return Finding(
            warnings=[Notice(code="not_located", message=f"`check.locate` names no operator: {error}{fix}")]
        )
