"""Times each phase, from reading a model's file to freeing the model."""

import mmap
from pathlib import Path

from app import runtimes
from app.host.cpus import confine
from app.host.processes import Parent
from app.measure import loading
from app.measure.profiling.load_spec import LoadSpec, runs_for
from app.measure.timing import Extent, time_runs
from app.runtimes.protocol import Session
from benchd.profile import Level, PhaseTime


def measure(parent: Parent, load_spec: LoadSpec, level: Level) -> list[PhaseTime]:
    """It needs a fresh process, in which nothing has been loaded yet."""
    confine(load_spec.cpus)
    runtimes.adapter(load_spec.runtime)
    phases = loading.Phases()
    with phases("load"):
        for path in (load_spec.input_sets[0].model.path, *load_spec.request.external_data.values()):
            _page_in(path)
    session = load_spec.load(phases)
    with loading.running():
        with phases("first_run"):
            session.invoke()
        if level.includes(Level.MODERATE):
            phases.times_ms.update(_steps(session, load_spec))
    with phases("tear_down"):
        session.close()
    return [PhaseTime(name=name, time_ms=time_ms) for name, time_ms in phases.times_ms.items()]


def _page_in(path: Path) -> None:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        content[:: mmap.PAGESIZE]


def _steps(session: Session, load_spec: LoadSpec) -> dict[str, float]:
    """The mean of each, in the order in which an application takes them."""
    model_inputs = load_spec.input_sets[0]
    inputs = model_inputs.arrays()
    outputs = range(len(model_inputs.signature.outputs))
    runs = runs_for(time_runs(session.invoke, Extent.exactly(2))[1])
    steps = loading.Phases()
    for _ in range(runs):
        with steps("input_copy"):
            for position, values in enumerate(inputs):
                session.write(position, values)
        with steps("inference"):
            session.invoke()
        with steps("output_copy"):
            for position in outputs:
                session.read(position)
    return {name: total_ms / runs for name, total_ms in steps.times_ms.items()}
