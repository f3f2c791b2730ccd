"""Gives a worker its CPUs, and moves all else off them."""

from app.host.cpus import clusters, confine, masked, measured_cpus
from app.host.messages import KeepTo
from app.host.processes import Parent
from app.messages import Assignment
from benchd.jobs import CpuMask


def take_cpus(
    parent: Parent, assignment: Assignment, threads: int, mask: CpuMask | None = None
) -> frozenset[int]:
    cpus = masked(mask, assignment.cpus, clusters()) if mask else measured_cpus(assignment.cpus, threads)
    spare = assignment.cpus - cpus or cpus
    confine(spare)
    parent.send(KeepTo(spare))
    return cpus
