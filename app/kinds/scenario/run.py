"""The runner's part of a scenario, which prepares it for a real run or a simulation."""

import itertools
from collections.abc import Sequence
from typing import Any

from app import runtimes
from app.errors import RunError, ServiceError
from app.host.cpus import confine
from app.host.messages import KeepTo, Progress
from app.host.processes import Parent
from app.kinds.scenario import demand, live, simulation
from app.kinds.scenario.arrangement import Scenario
from app.kinds.scenario.blueprint import Blueprint
from app.kinds.scenario.seats import Seat, Seating, seat_workers
from app.messages import JobContext, Outcome
from app.targets.protocol import OnProgress, Target
from benchd import Device, ScenarioJob

MAX_SUBGRAPHS = 4096


def run(target: Target[Any], context: JobContext, on_progress: OnProgress) -> Outcome:
    job, parent = context.job, target.workers()
    assert isinstance(job, ScenarioJob)
    seating = _take_seats(parent, job, context)
    frames = demand.frames_of(job, context.files)
    scenario = Scenario(job, context, seating, _prepare(parent, job, context, seating.seats), frames)
    return (simulation.run if job.simulate else live.run)(parent, scenario)


def _take_seats(parent: Parent, job: ScenarioJob, context: JobContext) -> Seating:
    used = {runtimes.runtime_for(context.files[spec.graph].model_facts.format) for spec in job.models}
    working = [each for each in context.probed if each.available and each.runtime in used]
    cpus, devices = context.cpus, {Device.CPU, *(each.device for each in working)}
    software = {each.device for each in working if each.software}
    file = demand.profile_file(job, context.files)
    seating = seat_workers(job, devices, cpus, software=software, file=file)
    if seating.missing and job.budgets.limits() and not job.allow_missing_devices:
        raise RunError(
            "device_missing",
            f"this machine has no {' or '.join(dict.fromkeys(seating.missing.values()))}, so the budgets would"
            " judge another set-up; remove those workers, or set `allow_missing_devices`",
        )
    spare = cpus.difference(*(seat.cpus for seat in seating.seats))
    parent.send(KeepTo(spare - seating.planner_cpus or spare or cpus))
    confine(seating.planner_cpus)
    return seating


def _prepare(parent: Parent, job: ScenarioJob, context: JobContext, seats: Sequence[Seat]) -> list[Blueprint]:
    models, ids = [], itertools.count()
    for at, spec in enumerate(job.models):
        parent.send(Progress(0, f"preparing {spec.label}", "if it has a loop, try another `fill`"))
        try:
            models.append(Blueprint(parent, context, at, seats, ids))
        except ServiceError as error:
            raise RunError(error.code, f"{spec.label}: {error}") from None
        if sum(len(model.pieces) for model in models) > MAX_SUBGRAPHS:
            raise RunError(
                "too_many_subgraphs",
                f"the models give more than {MAX_SUBGRAPHS:,} subgraphs; raise `minimum_subgraph_size`,"
                " or use `unit_subgraph`",
            )
    return models
