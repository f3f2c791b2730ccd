"""Gives a worker its CPUs, and moves all else off them."""

from app.host.cpus import clusters, confine, masked, measured_cpus
from app.host.messages import KeepTo
from app.host.processes import Parent
from app.messages import JobContext
from benchd.jobs import CpuMask


def take_cpus(
    parent: Parent, context: JobContext, threads: int, mask: CpuMask | None = None
) -> frozenset[int]:
    cpus = masked(mask, context.cpus, clusters()) if mask else measured_cpus(context.cpus, threads)
    spare = context.cpus - cpus or cpus
    confine(spare)
    parent.send(KeepTo(spare))
    return cpus
