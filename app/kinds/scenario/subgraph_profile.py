"""Gives every subgraph its first estimate: measured now, known from before, or scaled from the whole model."""

import hashlib
import statistics
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from app.errors import RunError
from app.formats.band_profile import BandProfile
from app.kinds.scenario.demand import FIRST_RUN
from app.kinds.scenario.layout import WorkerConfig
from app.kinds.scenario.prepared_model import PreparedModel, SubgraphSpec
from app.kinds.scenario.protocol import Group
from app.messages import ProfileKey
from app.scheduling.estimator import Estimator, scaled_us
from benchd import Notice
from benchd.jobs import base_name
from benchd.scenario_result import ProfileSource

if TYPE_CHECKING:
    from app.kinds.scenario.prepared_scenario import Scenario

_FileTimes = Mapping[tuple[int, int], float]
"""One model's microseconds in a profile file, by (worker, units)."""


class Estimate(NamedTuple):
    source: ProfileSource
    time_us: float
    quickest_us: float
    """The shortest run, where single runs are known. It shows when a stall has spoiled the mean."""


@dataclass
class SubgraphProfile:
    """The subgraphs' first estimates. Every dictionary with integer keys is by subgraph id."""

    estimates: dict[int, Estimate] = field(default_factory=dict)
    fingerprints: dict[int, str] = field(default_factory=dict)
    keys: dict[int, ProfileKey] = field(default_factory=dict)
    measured: dict[ProfileKey, float] = field(default_factory=dict)
    """The new measurements, which the pool stores."""
    warnings: list[Notice] = field(default_factory=list)
    time_classes: dict[int, Hashable] = field(default_factory=dict)
    """Equal for the same operators on equal workers."""

    def estimator(self, smoothing: float) -> Estimator:
        ids = sorted(self.estimates)
        return Estimator(
            [self.estimates[at].time_us for at in ids],
            smoothing,
            [self.estimates[at].quickest_us for at in ids],
            [self.time_classes[at] for at in ids],
        )


def _digest(*about: object) -> str:
    return hashlib.sha256(" ".join(map(str, about)).encode()).hexdigest()[:16]


class SubgraphProfiler:
    def __init__(self, scenario: "Scenario", group: Group | None) -> None:
        """A simulation has no worker group, and measures nothing."""
        self._scenario, self._job, self._group = scenario, scenario.job, group
        self._workers = {worker.id: worker for worker in scenario.layout.workers}
        self._profile = SubgraphProfile()

    def profile(self, on_progress: Callable[[float], None]) -> SubgraphProfile:
        """Measures one subgraph at a time, while every other worker is idle."""
        models, file = self._scenario.models, self._scenario.profile_file
        if file and not file.fits([worker.setup for worker in self._workers.values()]):
            self._warn("the profile file was made with other workers, and is ignored")
            file = None
        elif not file and self._job.profile_ref():
            self._warn("the file in `profile_data_path` was not uploaded, so the pool's own profile is used")
        total = sum(len(model.specs) for model in models)
        for model in models:
            for spec in model.specs:
                subgraph = spec.subgraph
                self._profile.keys[subgraph.id] = key = self._key(model, spec)
                # It goes into users' files, so its form must stay.
                self._profile.fingerprints[subgraph.id] = _digest(*key, subgraph.worker, subgraph.units)
            from_file = self._file_entries(model, file) if file else {}
            for spec in sorted(model.specs, key=lambda spec: not spec.whole):
                self._profile.estimates[spec.subgraph.id] = estimate = self._estimate(model, spec, from_file)
                self._profile.time_classes[spec.subgraph.id] = self._time_class(spec, estimate.source)
                on_progress(len(self._profile.estimates) / total)
        return self._profile

    def _key(self, model: PreparedModel, spec: SubgraphSpec) -> ProfileKey:
        worker = self._workers[spec.subgraph.worker].profile_key(model.source.runtime)
        resized = model.source.model_inputs.request().shapes
        return ProfileKey(
            model.sha256, worker, spec.profile_key + (f"@{_digest(resized)}" if resized else "")
        )

    def _time_class(self, spec: SubgraphSpec, source: ProfileSource) -> Hashable:
        """Times that the job gives may differ on purpose, so each has its own class."""
        subgraph, worker = spec.subgraph, self._workers[spec.subgraph.worker]
        if worker.described or source == ProfileSource.FILE:
            return subgraph.id
        return subgraph.model, subgraph.units, worker.device, worker.emulated, worker.threads, worker.clusters

    def _warn(self, message: str) -> None:
        self._profile.warnings.append(Notice(code="profile_ignored", message=message))

    def _file_entries(self, model: PreparedModel, file: BandProfile) -> _FileTimes:
        entries = file.entries(model.config.label)
        wanted = {
            self._profile.fingerprints[subgraph.id]
            for subgraph in (spec.subgraph for spec in model.specs)
            if (subgraph.worker, subgraph.units) in entries
        }
        # A file that describes a worker comes from another machine, so its fingerprints cannot match.
        is_foreign = any(worker.described for worker in self._workers.values())
        if not (is_foreign or file.is_about(model.config.label, wanted)):
            self._warn(
                f"the profile file measured {model.config.label} in another version, in other parts or on other"
                " workers, and is ignored for it"
            )
        elif entries and max(units for _, units in entries).bit_length() != len(model.partition.units):
            # The file knows subgraphs only by their units' numbers, which would mean other operators here.
            self._warn(f"the profile file divides {model.config.label} differently, and is ignored for it")
        else:
            return entries
        return {}

    def _estimate(self, model: PreparedModel, spec: SubgraphSpec, from_file: _FileTimes) -> Estimate:
        worker, key = self._workers[spec.subgraph.worker], self._key(model, spec)
        if not (self._group and self._job.profile_online):
            label = model.config.label
            given_us = worker.profile_us.get(label) or worker.profile_us.get(base_name(label))
            if spec.whole and given_us:
                return Estimate(ProfileSource.DESCRIBED, given_us, given_us)
            if from_file_us := from_file.get((worker.id, spec.subgraph.units)):
                return Estimate(ProfileSource.FILE, from_file_us, from_file_us)
            if not worker.described and (stored := self._scenario.context.profiles.get(key)):
                runs_us = stored.conduct.alone_us + stored.conduct.crowded_us if stored.conduct else []
                return Estimate(ProfileSource.STORED, stored.time_us, min([stored.time_us, *runs_us]))
            if not spec.whole:
                return self._scaled(model, spec, from_file)
        if not self._group:
            raise self._unknown(model, worker)
        warmup, subgraph = self._job.profile_warmup_runs, spec.subgraph
        runs_us = self._group.run(subgraph, subgraph.model, warmup + self._job.profile_num_runs)
        self._profile.measured[key] = statistics.fmean(runs_us[warmup:])
        return Estimate(ProfileSource.MEASURED, self._profile.measured[key], min(runs_us))

    def _unknown(self, model: PreparedModel, worker: WorkerConfig) -> RunError:
        fix = "give it under that worker's `profile_us`" if worker.described else FIRST_RUN
        causes = "".join(f"{each.message}; " for each in self._profile.warnings)
        return RunError(
            "no_measurements",
            f"there is no time for {model.config.label} on worker {worker.id} ({worker.device}); {causes}{fix}",
        )

    def _scaled(self, model: PreparedModel, spec: SubgraphSpec, from_file: _FileTimes) -> Estimate:
        worker = self._workers[spec.subgraph.worker]
        whole = model.whole_on(worker.id)
        part_size, whole_size = (model.size_bytes(each.inputs + each.outputs) for each in (spec, whole))
        known = self._profile.estimates.get(whole.subgraph.id) or self._estimate(model, whole, from_file)
        sizes = model.macs(spec), part_size, model.macs(whole), whole_size, worker.copy_ratio
        time_us, quickest_us = scaled_us(known.time_us, *sizes), scaled_us(known.quickest_us, *sizes)
        return Estimate(ProfileSource.ESTIMATED, time_us, quickest_us)
