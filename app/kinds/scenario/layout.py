"""Which workers a scenario has on this machine, and on which CPUs."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, field

from app.errors import InvalidError
from app.formats.band_profile import BandProfile, Setup
from app.host.cpus import clusters
from benchd import Device, Notice, ScenarioJob
from benchd.jobs import Cluster
from benchd.scenario import WorkerSpec


@dataclass(frozen=True)
class WorkerConfig:
    """One worker's settings, with the defaults applied."""

    id: int
    device: Device
    threads: int
    mask: Cluster | list[int]
    cpus: frozenset[int]
    copy_ratio: float
    lacks: frozenset[str] | None
    """The operators that an emulated or described worker does not support. None for a real device."""

    software: bool = False
    described: bool = False
    """If true, it is not on this machine, and a simulation takes its times from the job."""
    profile_us: Mapping[str, float] = field(default_factory=dict)
    clusters: frozenset[Cluster] = frozenset()
    """The clusters that its CPUs belong to."""

    @property
    def runs_on(self) -> Device:
        return Device.CPU if self.emulated or self.described else self.device

    @property
    def emulated(self) -> bool:
        return self.lacks is not None and not self.described

    @property
    def setup(self) -> Setup:
        return Setup(self.id, self.device, self.threads, self.mask, self.emulated)

    def profile_key(self, runtime: str) -> str:
        """Workers with the same key are equally fast. The key is stored, so its form must stay."""
        cpus = ",".join(map(str, sorted(self.cpus)))
        suffix = "/emulated" if self.emulated else ""
        return f"{runtime}/{self.device}/{self.threads}/cpus={cpus}{suffix}"


@dataclass
class WorkerLayout:
    workers: list[WorkerConfig] = field(default_factory=list)
    missing: dict[int, Device] = field(default_factory=dict)
    """Listed workers whose device the machine lacks. The others keep their ids."""
    planner_cpus: frozenset[int] = frozenset()
    warnings: list[Notice] = field(default_factory=list)

    @property
    def emulated_ids(self) -> set[int]:
        return {worker.id for worker in self.workers if worker.emulated}

    @property
    def has_a_cpu_for_each_thread(self) -> bool:
        """A cautious test: each worker needs a CPU for every thread that may run on its CPUs."""
        return all(
            sum(other.threads for other in self.workers if other.cpus & worker.cpus) <= len(worker.cpus)
            for worker in self.workers
        )


def lay_out_workers(
    job: ScenarioJob,
    devices: Set[Device],
    allowed: frozenset[int],
    software: Set[Device] = frozenset(),
    file: BandProfile | None = None,
    by_cluster: Mapping[Cluster, frozenset[int]] | None = None,
) -> WorkerLayout:
    """`software` are the devices that the CPU imitates. They get a worker only if the job lists one.

    In a simulation, a profile file that was made with all the listed workers describes the missing ones.
    `by_cluster` is for another machine than this one.
    """
    describes_missing = job.simulate and file is not None
    layout, by_cluster = WorkerLayout(), by_cluster or clusters()

    def warn(code: str, message: str) -> None:
        if (notice := Notice(code=code, message=message)) not in layout.warnings:
            layout.warnings.append(notice)

    def resolve(mask: Cluster | list[int]) -> frozenset[int]:
        if isinstance(mask, Cluster):
            cpus = allowed if mask == Cluster.ALL else allowed & by_cluster.get(mask, allowed)
            if not cpus:
                warn("empty_cluster", f"this machine has no usable {mask} CPU, so that mask means ALL")
            return cpus or allowed
        if not allowed.intersection(mask):
            raise InvalidError(
                "unknown_cpu", f"cpu_masks: no CPU of {mask} is usable; choose from {sorted(allowed)}"
            )
        if unusable := set(mask) - allowed:
            warn(
                "unknown_cpu",
                f"the CPUs {sorted(unusable)} of the mask {mask} are not usable, and are left out",
            )
        return allowed.intersection(mask)

    listed = {spec.device for spec in job.workers}
    defaults = [
        WorkerSpec(device=device)
        for device in Device
        if device in devices - listed - software and job.default_workers
    ]
    for worker_id, spec in enumerate([*job.workers, *defaults]):
        is_missing = spec.device not in devices and not spec.emulate
        described = bool(spec.profile_us) or (is_missing and describes_missing)
        if is_missing and not described:
            layout.missing[worker_id] = spec.device
            warn("device_missing", f"this machine has no {spec.device}, so worker {worker_id} is left out")
            continue
        lacking = spec.emulate.unsupported_ops if spec.emulate else []
        mask, ratio = spec.cpu_masks or job.cpu_masks, spec.profile_copy_computation_ratio
        ratio = job.profile_copy_computation_ratio if ratio is None else ratio
        layout.workers.append(
            WorkerConfig(
                id=worker_id,
                device=spec.device,
                threads=spec.num_threads or job.num_threads or 1,
                mask=mask,
                cpus=(cpus := resolve(mask)),
                copy_ratio=ratio[list(Device).index(spec.device)] if isinstance(ratio, list) else ratio,
                lacks=frozenset(op.upper() for op in lacking) if spec.emulate or described else None,
                software=spec.device in software and not (spec.emulate or described),
                described=described,
                profile_us=spec.profile_us,
                clusters=frozenset(name for name, members in by_cluster.items() if members & cpus),
            )
        )
    layout.planner_cpus = resolve(job.planner_cpu_masks or job.cpu_masks)
    _check_ids(job, layout)
    if file and describes_missing:
        described_ids = {worker.id for worker in layout.workers if worker.described}
        # Band's hash alone is too weak: it is the same for a CPU with and without a DSP.
        if not (file.fits([worker.setup for worker in layout.workers]) and described_ids & file.workers):
            return lay_out_workers(job, devices, allowed, software, None, by_cluster)
    return layout


def _check_ids(job: ScenarioJob, layout: WorkerLayout) -> None:
    present = [worker.id for worker in layout.workers]
    if not present:
        raise InvalidError(
            "no_workers", "workers: none is left on this machine; list a CPU, or emulate a device"
        )
    for at, model in enumerate(job.models):
        if model.worker_id is not None and model.worker_id not in present:
            device = layout.missing.get(model.worker_id)
            cause = f"is a {device}, which this machine lacks" if device else "does not exist"
            raise InvalidError(
                "unknown_worker",
                f"models[{at}].worker_id: worker {model.worker_id} {cause}; use one of {present}",
            )
