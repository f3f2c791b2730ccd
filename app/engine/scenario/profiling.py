"""Gives every subgraph its first estimate: measured now, known from before, or scaled from the whole."""

import hashlib
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from app.engine.messages import ProfileKey
from app.engine.scenario.blueprint import Blueprint, Piece
from app.engine.scenario.crew import Crew
from app.engine.scenario.seats import Seat
from app.formats.band_profile import BandProfile, Setup
from app.scheduling.estimator import scaled_us
from benchd import Notice, ScenarioJob
from benchd.scenario_result import ProfileSource


@dataclass
class Profile:
    """By subgraph id."""

    times_us: dict[int, float] = field(default_factory=dict)
    sources: dict[int, ProfileSource] = field(default_factory=dict)
    fingerprints: dict[int, str] = field(default_factory=dict)
    measured: dict[ProfileKey, float] = field(default_factory=dict)
    """For the pool to keep."""
    warnings: list[Notice] = field(default_factory=list)


def _digest(*about: object) -> str:
    return hashlib.sha256(" ".join(map(str, about)).encode()).hexdigest()[:16]


class Profiler:
    def __init__(
        self, job: ScenarioJob, seats: Sequence[Seat], crew: Crew, stored: Mapping[ProfileKey, float]
    ) -> None:
        self._job = job
        self._seats = {seat.id: seat for seat in seats}
        self._crew = crew
        self._stored = stored
        self._profile = Profile()

    def profile(
        self, models: Sequence[Blueprint], file: BandProfile | None, on_progress: Callable[[float], None]
    ) -> Profile:
        """One subgraph at a time, while every other worker is idle."""
        setups = [
            Setup(seat.id, seat.device, seat.threads, seat.mask, seat.emulated)
            for seat in self._seats.values()
        ]
        if file and not file.fits(setups):
            self._warn("the profile file was made with other workers, and is ignored")
            file = None
        elif not file and self._job.profile_ref():
            self._warn("the file in `profile_data_path` was not uploaded, so the pool's own profile is used")
        total = sum(len(model.pieces) for model in models)
        for model in models:
            self._profile.fingerprints |= {
                piece.subgraph.id: self._fingerprint(model, piece) for piece in model.pieces
            }
            from_file = self._file_entries(model, file) if file else {}
            for piece in sorted(model.pieces, key=lambda piece: not piece.whole):
                subgraph = piece.subgraph
                time_us, source = self._time(model, piece, from_file.get((subgraph.worker, subgraph.units)))
                self._profile.times_us[subgraph.id], self._profile.sources[subgraph.id] = time_us, source
                on_progress(len(self._profile.times_us) / total)
        return self._profile

    def _key(self, model: Blueprint, piece: Piece) -> ProfileKey:
        worker = self._seats[piece.subgraph.worker].profile_key(model.source.runtime)
        resized = model.source.subject.request().shapes
        return ProfileKey(
            model.sha256, worker, piece.profile_key + (f"@{_digest(resized)}" if resized else "")
        )

    def _fingerprint(self, model: Blueprint, piece: Piece) -> str:
        """It goes into users' files, so its form must stay."""
        return _digest(*self._key(model, piece), piece.subgraph.worker, piece.subgraph.units)

    def _warn(self, message: str) -> None:
        self._profile.warnings.append(Notice(code="profile_ignored", message=message))

    def _file_entries(self, model: Blueprint, file: BandProfile) -> Mapping[tuple[int, int], float]:
        entries = file.entries(model.spec.label)
        wanted = {
            self._profile.fingerprints[subgraph.id]
            for subgraph in (piece.subgraph for piece in model.pieces)
            if (subgraph.worker, subgraph.units) in entries
        }
        if not file.is_about(model.spec.label, wanted):
            self._warn(
                f"the profile file measured {model.spec.label} in another version, in other parts or on other"
                " workers, and is ignored for it"
            )
        elif entries and max(units for _, units in entries).bit_length() != len(model.partition.units):
            # The file knows subgraphs only by their units' numbers, which would mean other operators here.
            self._warn(f"the profile file divides {model.spec.label} differently, and is ignored for it")
        else:
            return entries
        return {}

    def _time(
        self, model: Blueprint, piece: Piece, from_file_us: float | None
    ) -> tuple[float, ProfileSource]:
        seat = self._seats[piece.subgraph.worker]
        key = self._key(model, piece)
        if not self._job.profile_online:
            if from_file_us:
                return from_file_us, ProfileSource.FILE
            if key in self._stored:
                return self._stored[key], ProfileSource.STORED
            if not piece.whole:
                return self._scaled(model, piece, seat), ProfileSource.ESTIMATED
        warmup, subgraph = self._job.profile_warmup_runs, piece.subgraph
        runs_us = [
            self._crew.run(subgraph, subgraph.model) for _ in range(warmup + self._job.profile_num_runs)
        ]
        self._profile.measured[key] = statistics.fmean(runs_us[warmup:])
        return self._profile.measured[key], ProfileSource.MEASURED

    def _scaled(self, model: Blueprint, piece: Piece, seat: Seat) -> float:
        whole = next(each for each in model.pieces if each.whole and each.subgraph.worker == seat.id)
        part_size, whole_size = (model.size_bytes(each.inputs + each.outputs) for each in (piece, whole))
        whole_us = self._profile.times_us[whole.subgraph.id]
        return scaled_us(
            whole_us, model.macs(piece), part_size, model.macs(whole), whole_size, seat.copy_ratio
        )
