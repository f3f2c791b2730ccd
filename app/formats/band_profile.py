"""Band's profile file: for each model's path, the time of each set of units on each worker.

    {"hash": 3, "models/a.tflite": {"0": [5200, 1900], "0,1": [5900, null]}}

Band knows a model only by its path and a subgraph by its units' numbers, and two equal workers cancel out
in its hash. So benchd adds a key `benchd` with each entry's fingerprint and the workers that were emulated.
"""

import re
from collections.abc import Sequence, Set
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from app.errors import InvalidError
from benchd import Device, ScenarioResult
from benchd.documents import read_json
from benchd.fields import quote
from benchd.jobs import Cluster, base_name
from benchd.parsing import explain
from benchd.scenario_result import ProfileSource

_UNMEASURED = ProfileSource.ESTIMATED, ProfileSource.DESCRIBED
_Time = Annotated[float, Field(allow_inf_nan=False, le=1e12)]
_MODELS = TypeAdapter(dict[str, dict[str, list[_Time | None]]])


class Setup(NamedTuple):
    worker: int
    device: Device
    threads: int
    mask: Cluster | list[int]
    emulated: bool


class _Origin(BaseModel):
    fingerprints: dict[str, list[str]] = {}
    emulated_workers: list[int] = []


class _Header(BaseModel):
    hash: int
    benchd: _Origin = _Origin()


def setup_hash(setups: Sequence[Setup], with_masks: bool = True) -> int:
    """Band's own, weak as it is. Its desktop builds count every mask as ALL."""
    value = len(setups)
    for setup in setups:
        mask = list(Cluster).index(setup.mask) if with_masks and isinstance(setup.mask, Cluster) else 0
        value ^= list(Device).index(setup.device) ^ setup.threads ^ mask
    return value


@dataclass(frozen=True)
class BandProfile:
    header: _Header
    models: dict[str, dict[tuple[int, int], float]]

    def fits(self, setups: Sequence[Setup]) -> bool:
        emulated = [setup.worker for setup in setups if setup.emulated]
        hashes = setup_hash(setups), setup_hash(setups, with_masks=False)
        return self.header.hash in hashes and self.header.benchd.emulated_workers == emulated

    @property
    def workers(self) -> set[int]:
        """Those that it has a time for."""
        return {worker for entries in self.models.values() for worker, _ in entries}

    def _path(self, label: str) -> str:
        alike = [path for path in self.models if base_name(path) == base_name(label)]
        return alike[0] if len(alike) == 1 else label

    def is_about(self, label: str, fingerprints: Set[str]) -> bool:
        """Band's own files have no fingerprints, and are taken on trust."""
        return fingerprints <= set(self.header.benchd.fingerprints.get(self._path(label), fingerprints))

    def entries(self, label: str) -> dict[tuple[int, int], float]:
        """Microseconds by (worker, units)."""
        return self.models.get(self._path(label), {})


def _invalid(cause: str) -> InvalidError:
    return InvalidError("invalid_profile", f"profile_data_path: not a profile file of Band's: {cause}")


def _units(key: str) -> int:
    if not re.fullmatch(r" *[0-9]{1,2} *(, *[0-9]{1,2} *)*", key):
        raise _invalid(
            f"{quote(key)} is not a list of units, such as 0,1; leave the file out to measure anew"
        )
    return sum({1 << int(unit) for unit in key.split(",")})


def read_profile(content: bytes) -> BandProfile:
    document = read_json(content, "the profile")
    try:
        header = _Header.model_validate(document)
        models = _MODELS.validate_python(
            {key: value for key, value in document.items() if key not in _Header.model_fields}
        )
    except ValidationError as error:
        raise _invalid(explain(error.errors())) from None
    entries = {}
    for path, subgraphs in models.items():
        by_units = {_units(key): times for key, times in subgraphs.items()}
        if len(by_units) < len(subgraphs):
            raise _invalid(f"{quote(path)} lists one set of units twice, as in 0,1 and 1,0; keep one")
        entries[path] = {
            (worker, units): time_us
            for units, times in by_units.items()
            for worker, time_us in enumerate(times)
            if time_us and time_us > 0
        }
    return BandProfile(header, entries)


def write_profile(result: ScenarioResult) -> dict[str, Any]:
    """Estimates are left out: the file has no way to tell them from measurements."""
    setups = [Setup(w.id, w.device, w.num_threads, w.cpu_masks, w.emulated) for w in result.workers]
    document: dict[str, Any] = {}
    origin = _Origin(emulated_workers=[setup.worker for setup in setups if setup.emulated])
    for model in reversed(result.models):  # The file has room for one entry of a path, so the first stays.
        measured = [each for each in model.subgraphs if each.profile_source not in _UNMEASURED]
        origin.fingerprints[model.graph] = [subgraph.fingerprint for subgraph in measured]
        subgraphs = document[model.graph] = dict[str, list[int | None]]()
        for subgraph in measured:
            times = subgraphs.setdefault(",".join(map(str, subgraph.units)), [None] * (setups[-1].worker + 1))
            times[subgraph.worker] = max(round(subgraph.profiled_us), 1)
    return document | _Header(hash=setup_hash(setups), benchd=origin).model_dump()
