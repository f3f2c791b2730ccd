"""The runner: the first process of a job. It starts the workers and hands back the outcome."""

from collections.abc import Callable

from app.engine import importing, latency, sweep
from app.engine.compare import run as compare
from app.engine.costs import calibrate
from app.engine.integrity import kept_if_whole
from app.engine.messages import Assignment, Outcome
from app.engine.phone import run as phone
from app.engine.processes import Parent
from app.engine.scenario import run as scenario
from app.errors import RunError
from benchd import Kind

KINDS: dict[Kind, Callable[[Parent, Assignment], Outcome]] = {
    Kind.LATENCY: latency.run,
    Kind.SCENARIO: scenario.run,
    Kind.SWEEP: sweep.run,
    Kind.COMPARE: compare.run,
    Kind.IMPORT: importing.run,
    Kind.CALIBRATE: calibrate.run,
}


def run(parent: Parent, assignment: Assignment) -> Outcome:
    for file in assignment.files.values():
        if not file.path.is_file():
            raise RunError("file_missing", f"{file.name} has gone from the file store; upload it again")
        if not kept_if_whole(file.path, file.sha256):
            raise RunError("file_damaged", f"the stored copy of {file.name} was damaged; upload it again")
    return (phone.run if assignment.phone else KINDS[assignment.job.kind])(parent, assignment)
