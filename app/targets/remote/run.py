"""The runner's part of a job on a phone."""

from dataclasses import replace
from functools import partial

from app.host.messages import Progress
from app.host.processes import Parent
from app.kinds import compare
from app.kinds.sweep import run as sweep
from app.messages import JobContext, Outcome
from app.targets.remote import facts, flags, latency
from app.targets.remote.driver import driving
from app.targets.remote.pair_runner import PhoneArena
from benchd import CompareJob, LatencyJob, SweepJob


def run(parent: Parent, context: JobContext) -> Outcome:
    parent.send(Progress(0, "pushing its files to the phone", "raise `timeout_s`"))
    with driving(context.phone) as driver:
        vitals = facts.condition(driver.adb).vitals
        measure = partial(latency.measure, driver, context)
        match context.job:
            case LatencyJob() as job:
                outcome = measure(job, parent.send)
            case SweepJob():
                outcome = sweep.run_with(measure, parent, context)
            case CompareJob() as job:
                outcome = compare.judge(job, PhoneArena(driver, context, parent.send))
            case job:  # It was queued before a phone joined its pool.
                raise flags.refusal(
                    "kind", f"a phone cannot run a {job.kind} job; give phones a pool of their own"
                )
    state = {
        "background_load": outcome.background_load,
        **vitals.model_dump(include={"temperature_c", "battery_pct"}),
    }
    return replace(outcome, machine=driver.phone_setup.machine.model_copy(update=state))
