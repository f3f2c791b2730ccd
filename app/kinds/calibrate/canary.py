"""A small fixed benchmark, by which the machines of a pool are compared."""

from app.host.cpus import confine, fastest
from app.host.processes import Parent
from app.kinds.calibrate.timer import blank_inputs
from app.measure.processes import ModelProcess, ThisProcess
from app.measure.timing import Extent, time_runs
from app.models.tflite.grid import reference_networks
from app.runtimes.protocol import Load
from benchd import Runtime

_EXTENT = Extent(min_runs=10, max_runs=10_000, min_ns=2e8, max_ns=5e9)


def measure(parent: Parent, cpus: frozenset[int]) -> float:
    confine(fastest(cpus, 1))
    return time_ms(ThisProcess())


def time_ms(process: ModelProcess) -> float:
    """It takes the fastest runs, because noise only makes a run slower."""
    total_ms = 0.0
    for network in reference_networks():
        session = process.adapter(Runtime.LITERT).load(Load(network))
        for position, values in enumerate(blank_inputs(session)):
            session.write(position, values)
        total_ms += float(time_runs(session.invoke, _EXTENT).min())
    return total_ms
