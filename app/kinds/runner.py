"""The runner: the first process of a job. It starts the workers and hands back the outcome."""

from collections.abc import Callable

from app.errors import RunError
from app.host.processes import Parent
from app.integrity import kept_if_whole
from app.kinds import compare
from app.kinds import imports as importing
from app.kinds.calibrate import run as calibrate
from app.kinds.scenario import run as scenario
from app.kinds.sweep import run as sweep
from app.messages import JobContext, Outcome
from app.targets.local import latency
from app.targets.remote import run as phone
from benchd import Kind

KINDS: dict[Kind, Callable[[Parent, JobContext], Outcome]] = {
    Kind.LATENCY: latency.run,
    Kind.SCENARIO: scenario.run,
    Kind.SWEEP: sweep.run,
    Kind.COMPARE: compare.run,
    Kind.IMPORT: importing.run,
    Kind.CALIBRATE: calibrate.run,
}


def run(parent: Parent, context: JobContext) -> Outcome:
    for file in context.files.values():
        if not file.path.is_file():
            raise RunError("file_missing", f"{file.name} has gone from the file store; upload it again")
        if not kept_if_whole(file.path, file.sha256):
            raise RunError("file_damaged", f"the stored copy of {file.name} was damaged; upload it again")
    return (phone.run if context.phone else KINDS[context.job.kind])(parent, context)
