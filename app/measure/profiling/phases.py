"""A model's life from its file to its end, timed phase by phase."""

import mmap
from pathlib import Path

from app import runtimes
from app.host.cpus import confine
from app.host.processes import Parent
from app.measure import loading
from app.measure.profiling.load_spec import Bench, runs_for
from app.measure.timing import Extent, time_runs
from app.runtimes.protocol import Session
from benchd.profile import Level, PhaseTime


def measure(parent: Parent, bench: Bench, level: Level) -> list[PhaseTime]:
    """It needs a fresh process, in which nothing has been loaded yet."""
    confine(bench.cpus)
    runtimes.adapter(bench.runtime)
    phases = loading.Phases()
    with phases("load"):
        for path in (bench.subjects[0].model.path, *bench.request.external_data.values()):
            _page_in(path)
    session = bench.load(phases)
    with loading.running():
        with phases("first_run"):
            session.invoke()
        if level.includes(Level.MODERATE):
            phases.times_ms.update(_steps(session, bench))
    with phases("tear_down"):
        session.close()
    return [PhaseTime(name=name, time_ms=time_ms) for name, time_ms in phases.times_ms.items()]


def _page_in(path: Path) -> None:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        content[:: mmap.PAGESIZE]


def _steps(session: Session, bench: Bench) -> dict[str, float]:
    """The mean of each, in the order in which an application takes them."""
    subject = bench.subjects[0]
    inputs = subject.arrays()
    outputs, runs = (
        range(len(subject.signature.outputs)),
        runs_for(time_runs(session.invoke, Extent.exactly(2))[1]),
    )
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
