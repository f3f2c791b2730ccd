"""The runner's part of a job on a phone."""

from dataclasses import replace
from functools import partial

from app.engine import sweep
from app.engine.compare import run as compare
from app.engine.messages import Assignment, Outcome, Progress
from app.engine.phone import facts, flags, latency
from app.engine.phone.arena import PhoneArena
from app.engine.phone.driver import driving
from app.engine.processes import Parent
from benchd import CompareJob, LatencyJob, SweepJob


def run(parent: Parent, assignment: Assignment) -> Outcome:
    parent.send(Progress(0, "pushing its files to the phone", "raise `timeout_s`"))
    with driving(assignment.phone) as driver:
        vitals = facts.condition(driver.adb).vitals
        measure = partial(latency.measure, driver, assignment)
        match assignment.job:
            case LatencyJob() as job:
                outcome = measure(job, parent.send)
            case SweepJob():
                outcome = sweep.run_with(measure, parent, assignment)
            case CompareJob() as job:
                outcome = compare.judge(job, PhoneArena(driver, assignment, parent.send))
            case job:  # It was queued before a phone joined its pool.
                raise flags.refusal(
                    "kind", f"a phone cannot run a {job.kind} job; give phones a pool of their own"
                )
    state = {
        "background_load": outcome.background_load,
        **vitals.model_dump(include={"temperature_c", "battery_pct"}),
    }
    return replace(outcome, machine=driver.handset.machine.model_copy(update=state))
