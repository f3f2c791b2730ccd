"""Gives every subgraph its first estimate: measured now, known from before, or scaled from the whole."""

import hashlib
import statistics
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field

from app.errors import RunError
from app.formats.band_profile import BandProfile
from app.kinds.scenario.blueprint import Blueprint, Piece
from app.kinds.scenario.crew import Crew
from app.kinds.scenario.demand import FIRST_RUN, profile_file
from app.kinds.scenario.seats import Seat
from app.messages import JobContext, ProfileKey
from app.scheduling.estimator import Estimator, scaled_us
from benchd import Notice, ScenarioJob
from benchd.jobs import base_name
from benchd.scenario_result import ProfileSource


@dataclass
class Profile:
    """By subgraph id."""

    times_us: dict[int, float] = field(default_factory=dict)
    sources: dict[int, ProfileSource] = field(default_factory=dict)
    fingerprints: dict[int, str] = field(default_factory=dict)
    keys: dict[int, ProfileKey] = field(default_factory=dict)
    measured: dict[ProfileKey, float] = field(default_factory=dict)
    """For the pool to keep."""
    warnings: list[Notice] = field(default_factory=list)
    quickest_us: dict[int, float] = field(default_factory=dict)
    """The shortest run, where single runs are known. It shows when a stall has spoiled the mean."""
    kinds: dict[int, Hashable] = field(default_factory=dict)
    """Equal for the same operators on equal workers."""

    def estimator(self, smoothing: float) -> Estimator:
        ids = sorted(self.times_us)
        return Estimator(
            [self.times_us[at] for at in ids],
            smoothing,
            [self.quickest_us.get(at, self.times_us[at]) for at in ids],
            [self.kinds[at] for at in ids],
        )


def _digest(*about: object) -> str:
    return hashlib.sha256(" ".join(map(str, about)).encode()).hexdigest()[:16]


class Profiler:
    def __init__(
        self, job: ScenarioJob, seats: Sequence[Seat], crew: Crew | None, context: JobContext
    ) -> None:
        """A simulation has no crew, and measures nothing."""
        self._job = job
        self._seats = {seat.id: seat for seat in seats}
        self._crew = crew
        self._context = context
        self._profile = Profile()

    def profile(self, models: Sequence[Blueprint], on_progress: Callable[[float], None]) -> Profile:
        """One subgraph at a time, while every other worker is idle."""
        file = profile_file(self._job, self._context.files)
        if file and not file.fits([seat.setup for seat in self._seats.values()]):
            self._warn("the profile file was made with other workers, and is ignored")
            file = None
        elif not file and self._job.profile_ref():
            self._warn("the file in `profile_data_path` was not uploaded, so the pool's own profile is used")
        total = sum(len(model.pieces) for model in models)
        for model in models:
            self._profile.fingerprints |= {
                piece.subgraph.id: self._fingerprint(model, piece) for piece in model.pieces
            }
            self._profile.keys |= {piece.subgraph.id: self._key(model, piece) for piece in model.pieces}
            from_file = self._file_entries(model, file) if file else {}
            for piece in sorted(model.pieces, key=lambda piece: not piece.whole):
                subgraph = piece.subgraph
                time_us, source = self._time(model, piece, from_file)
                self._profile.times_us[subgraph.id], self._profile.sources[subgraph.id] = time_us, source
                self._profile.kinds[subgraph.id] = self._kind(piece, source)
                on_progress(len(self._profile.times_us) / total)
        return self._profile

    def _key(self, model: Blueprint, piece: Piece) -> ProfileKey:
        worker = self._seats[piece.subgraph.worker].profile_key(model.source.runtime)
        resized = model.source.model_inputs.request().shapes
        return ProfileKey(
            model.sha256, worker, piece.profile_key + (f"@{_digest(resized)}" if resized else "")
        )

    def _kind(self, piece: Piece, source: ProfileSource) -> Hashable:
        """Times that the job gives may differ on purpose, so each is of its own kind."""
        subgraph, seat = piece.subgraph, self._seats[piece.subgraph.worker]
        if seat.described or source == ProfileSource.FILE:
            return subgraph.id
        return subgraph.model, subgraph.units, seat.device, seat.emulated, seat.threads, seat.clusters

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
        # A file that describes a worker comes from another machine, so its fingerprints cannot match.
        is_foreign = any(seat.described for seat in self._seats.values())
        if not (is_foreign or file.is_about(model.spec.label, wanted)):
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
        self, model: Blueprint, piece: Piece, from_file: Mapping[tuple[int, int], float]
    ) -> tuple[float, ProfileSource]:
        seat, key = self._seats[piece.subgraph.worker], self._key(model, piece)
        if not (self._crew and self._job.profile_online):
            label = model.spec.label
            if piece.whole and (
                given_us := seat.profile_us.get(label) or seat.profile_us.get(base_name(label))
            ):
                return given_us, ProfileSource.DESCRIBED
            if from_file_us := from_file.get((seat.id, piece.subgraph.units)):
                return from_file_us, ProfileSource.FILE
            if not seat.described and (stored := self._context.profiles.get(key)):
                runs_us = stored.conduct.alone_us + stored.conduct.crowded_us if stored.conduct else []
                self._profile.quickest_us[piece.subgraph.id] = min([stored.time_us, *runs_us])
                return stored.time_us, ProfileSource.STORED
            if not piece.whole:
                return self._scaled(model, piece, seat, from_file), ProfileSource.ESTIMATED
        if not self._crew:
            raise self._unknown(model, seat)
        warmup, subgraph = self._job.profile_warmup_runs, piece.subgraph
        runs_us = [
            self._crew.run(subgraph, subgraph.model) for _ in range(warmup + self._job.profile_num_runs)
        ]
        self._profile.quickest_us[subgraph.id] = min(runs_us)
        self._profile.measured[key] = statistics.fmean(runs_us[warmup:])
        return self._profile.measured[key], ProfileSource.MEASURED

    def _unknown(self, model: Blueprint, seat: Seat) -> RunError:
        fix = "give it under that worker's `profile_us`" if seat.described else FIRST_RUN
        causes = "".join(f"{each.message}; " for each in self._profile.warnings)
        return RunError(
            "no_measurements",
            f"there is no time for {model.spec.label} on worker {seat.id} ({seat.device}); {causes}{fix}",
        )

    def _scaled(
        self, model: Blueprint, piece: Piece, seat: Seat, from_file: Mapping[tuple[int, int], float]
    ) -> float:
        whole = model.whole_on(seat.id)
        part_size, whole_size = (model.size_bytes(each.inputs + each.outputs) for each in (piece, whole))
        whole_us = self._profile.times_us.get(whole.subgraph.id) or self._time(model, whole, from_file)[0]
        sizes = model.macs(piece), part_size, model.macs(whole), whole_size, seat.copy_ratio
        quickest_us = self._profile.quickest_us
        quickest_us[piece.subgraph.id] = scaled_us(quickest_us.get(whole.subgraph.id, whole_us), *sizes)
        return scaled_us(whole_us, *sizes)
