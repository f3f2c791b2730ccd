"""What a job's runner is given, and what it gives back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray

from app import runtimes
from app.analysis.costs.calibration import Calibration
from app.analysis.costs.table import Table
from app.runtimes.devices import Devices
from app.runtimes.protocol import Load
from app.runtimes.remote import RemoteSection
from app.scheduling.distribution import TimingDistribution
from benchd import CalibrateJob, Device, FileInfo, Job, LatencyJob, Notice
from benchd.catalog import ModelFacts
from benchd.costs import CostMeasurement
from benchd.jobs import HASH_PREFIX
from benchd.machines import DeviceStatus
from benchd.profile import Profile
from benchd.reports import BackgroundLoad, Machine, Result


@dataclass(frozen=True)
class LocalFile:
    name: str
    sha256: str
    path: Path
    facts: ModelFacts | None

    @property
    def model_facts(self) -> ModelFacts:
        assert self.facts, "intake inspects every file that a job names as a model"
        return self.facts


class ProfileKey(NamedTuple):
    """What a stored subgraph time is about."""

    model: str
    worker: str
    operators: str


class StoredProfile(NamedTuple):
    time_us: float
    conduct: TimingDistribution | None


@dataclass(frozen=True)
class RemoteSetup:
    """A phone or a board, with the settings and the folders that this computer has for it."""

    machine: Machine
    section: RemoteSection
    """Its part of the device file."""
    folder: Path
    """For this machine alone. It lasts from job to job."""
    builds: Path
    """For the compiled workers of all machines."""
    stall_s: float
    ssh_options: tuple[str, ...] = ()

    @property
    def scratch(self) -> Path:
        """It is emptied before each job."""
        return self.folder / "scratch"


@dataclass(frozen=True)
class JobContext:
    """All that a runner needs."""

    job: Job
    files: Mapping[str, LocalFile]
    """By the job's pinned refs."""
    cpus: frozenset[int]
    """The CPUs that the job may use."""
    max_records: int
    profiles: Mapping[ProfileKey, StoredProfile]
    """What the pool has measured for parts of the job's models."""
    transfers: Table
    devices: Devices
    probed: Sequence[DeviceStatus]
    """Filled in for a scenario. Other jobs just try their device."""
    remote: RemoteSetup | None = None

    @property
    def preload(self) -> tuple[str, ...]:
        """A job that names no model is a calibration, which builds models for its runtime."""
        facts = [file.facts for file in self.files.values() if file.facts]
        built = [runtimes.named(self.job.runtime).format] if isinstance(self.job, CalibrateJob) else []
        return runtimes.preload_for(
            {each.format for each in facts} or built,
            has_external_data=any(each.external_files for each in facts),
        )

    def load_for(self, job: LatencyJob, request: Load) -> Load:
        placed = self.on(job.device, request)
        return replace(
            placed,
            threads=job.threads,
            default_delegate=job.xnnpack is not False,
            sequence_tokens=job.generate.prompt_tokens + job.generate.new_tokens if job.generate else None,
            gpu_layers=job.gpu_layers,
        )

    def on(self, device: Device, request: Load) -> Load:
        return replace(request, device=device, setup=self.devices.get(device, request.setup))


@dataclass(frozen=True)
class JobPayload:
    """What the store knows about a job, for any machine that may run it."""

    job: Job
    files: Sequence[tuple[FileInfo, ModelFacts | None]]
    max_records: int
    profiles: Mapping[ProfileKey, StoredProfile]
    transfers: Table

    def assigned(
        self,
        path: Callable[[str], Path],
        cpus: frozenset[int],
        devices: Devices,
        probed: Sequence[DeviceStatus],
    ) -> JobContext:
        """The context for this machine. `path` finds a file by its hash."""
        files = {
            HASH_PREFIX + file.sha256: LocalFile(file.name, file.sha256, path(file.sha256), facts)
            for file, facts in self.files
        }
        return JobContext(
            self.job, files, cpus, self.max_records, self.profiles, self.transfers, devices, probed
        )


@dataclass(frozen=True)
class Outcome:
    """How an attempt ended: with a result, or with an error."""

    result: Result | None = None
    samples: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    warnings: list[Notice] = field(default_factory=list)
    background_load: BackgroundLoad | None = None
    profiles: Mapping[ProfileKey, float] = field(default_factory=dict)
    conduct: Mapping[ProfileKey, TimingDistribution] = field(default_factory=dict)
    costs: Sequence[CostMeasurement] = ()
    calibrations: Sequence[Calibration] = ()
    run_profiles: Mapping[int, Profile] = field(default_factory=dict)
    """By the position of the run, which is 0 in a job of one."""
    machine: Machine | None = None
    """Where the figures come from, if not from the machine that ran the job."""
    error: Notice | None = None
