"""Gives a worker its CPUs, and moves all else off them."""

from app.engine.cpus import clusters, confine, masked, measured_cpus
from app.engine.messages import Assignment, KeepTo
from app.engine.processes import Parent
from benchd.jobs import CpuMask


def take_cpus(
    parent: Parent, assignment: Assignment, threads: int, mask: CpuMask | None = None
) -> frozenset[int]:
    cpus = masked(mask, assignment.cpus, clusters()) if mask else measured_cpus(assignment.cpus, threads)
    spare = assignment.cpus - cpus or cpus
    confine(spare)
    parent.send(KeepTo(spare))
    return cpus
