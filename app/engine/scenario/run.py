"""The runner's part of a scenario, from the config to the outcome."""

import contextlib
import itertools
import math
from collections.abc import Sequence

from app import runtimes
from app.analysis import trust
from app.engine.cpus import confine
from app.engine.machine import LoadMeter
from app.engine.messages import Assignment, KeepTo, Outcome, Progress
from app.engine.processes import Parent
from app.engine.scenario import demand
from app.engine.scenario.blueprint import Blueprint
from app.engine.scenario.crew import Crew
from app.engine.scenario.loop import Loop
from app.engine.scenario.profiling import Profile, Profiler
from app.engine.scenario.seats import Seat, Seating, seat_workers
from app.engine.scenario.summary import Run, doubts
from app.engine.scenario.verification import Verdict, verify
from app.errors import RunError, ServiceError
from app.formats.band_profile import read_profile
from app.scheduling.course import Course, Demand, EarlyEnd, Limits
from app.scheduling.estimator import Estimator
from app.scheduling.ledger import REQUESTS, STEPS
from app.scheduling.planner import Arrangement
from app.scheduling.schedulers import POLICIES
from benchd import Device, Notice, ScenarioJob
from benchd.scenario import ExecutionMode

MAX_SUBGRAPHS = 4096
_LOADED, _PROFILED = 0.03, 0.1
"""The progress that loading and profiling stand for."""
_MAX_EMPTY_FRAMES = 100
_EARLY_ENDS = {
    EarlyEnd.TOO_MANY_RECORDS: "it reached the limit of stored requests; shorten `running_time_ms`",
    EarlyEnd.NOTHING_RUNS: "every request is dropped before it starts; raise the SLO above the model's latency",
}


def run(parent: Parent, assignment: Assignment) -> Outcome:
    job = assignment.job
    assert isinstance(job, ScenarioJob)
    seating = _take_seats(parent, job, assignment)
    seats, frames = seating.seats, demand.frames_of(job, assignment.files)
    models = _prepare(parent, job, assignment, seats)
    backlogs = [demand.backlog_of(job, frames, at) for at in range(len(models))]
    # A request needs a slot from its first step to its last, so one that runs whole needs it only on a worker.
    in_flight = len(seats) + sum(
        backlog for backlog, model in zip(backlogs, models, strict=True) if model.is_split
    )
    streaming = job.execution_mode == ExecutionMode.STREAM
    # Only in a stream does no request arrive, and none depend on another, until the frame has ended.
    plans_ahead = job.plan_ahead and streaming and not any(model.is_split for model in models)
    stays_awake = streaming and seating.has_a_cpu_for_each_thread

    with contextlib.closing(Crew(parent, seats, models, in_flight, stays_awake)) as crew:
        parent.send(Progress(0, "loading subgraphs", "raise `minimum_subgraph_size` or `timeout_s`"))
        for seat in seats:
            crew.start(seat.id)
        for seat in seats:
            crew.reply(seat.id)
        verdicts = [_verify(parent, model, crew) if job.verify_outputs else None for model in models]
        profile = _profile(parent, job, assignment, seats, models, crew)

        estimator = Estimator(
            [time for _, time in sorted(profile.times_us.items())], job.profile_smoothing_factor
        )
        demands = [
            _demand(model, profile, seats, backlog) for model, backlog in zip(models, backlogs, strict=True)
        ]
        loop = Loop(crew, job.availability_check_interval_ms * 1000, demand.end_us(job), plans_ahead)
        course = Course(
            demand.traffic_of(job, frames),
            demands,
            _arrange(job, seats, models, crew),
            estimator,
            Limits(assignment.max_records, _MAX_EMPTY_FRAMES if streaming else math.inf),
            emulated={seat.id for seat in seats if seat.emulated},
            on_end=loop.release_slot,
        )
        parent.send(Progress(_PROFILED, "measuring"))
        meter, cpu_s = LoadMeter(), crew.cpu_s()
        loop.run(course, lambda done: parent.send(Progress(_PROFILED + (1 - _PROFILED) * done, "measuring")))
        # A dead worker's CPU time is lost, and would pass for someone else's.
        background_load = None if loop.failures else meter.read(crew.cpu_s() - cpu_s)

    requests, steps = course.ledger.requests(), course.ledger.steps()
    keeps_timetable = job.execution_mode == ExecutionMode.PERIODIC and not course.early_end
    timetable_us = demand.end_us(job) if keeps_timetable else None  # The last period counts in full.
    duration_us = float(requests["ended_us"].max(initial=timetable_us or 0))
    result = Run(
        seating,
        models,
        demands,
        verdicts,
        profile,
        estimator,
        loop,
        requests,
        steps,
        course.frames,
        duration_us,
        timetable_us,
    ).result()
    warnings = [
        *seating.warnings,
        *(w for model in models for w in model.warnings),
        *profile.warnings,
        *loop.warnings,
    ]
    if course.early_end:
        message = f"the run ended after {duration_us / 1000:,.0f} ms, as {_EARLY_ENDS[course.early_end]}"
        warnings.append(Notice(code="ended_early", message=message))
    return Outcome(
        result,
        samples={REQUESTS: requests, STEPS: steps},
        warnings=[*warnings, *doubts(result), *trust.about_machine(background_load)],
        background_load=background_load,
        profiles=profile.measured,
    )


def _take_seats(parent: Parent, job: ScenarioJob, assignment: Assignment) -> Seating:
    used = {runtimes.runtime_for(assignment.files[spec.graph].model_facts.format) for spec in job.models}
    working = [each for each in assignment.probed if each.available and each.runtime in used]
    cpus, devices = assignment.cpus, {Device.CPU, *(each.device for each in working)}
    seating = seat_workers(job, devices, cpus, software={each.device for each in working if each.software})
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


def _prepare(
    parent: Parent, job: ScenarioJob, assignment: Assignment, seats: Sequence[Seat]
) -> list[Blueprint]:
    models, ids = [], itertools.count()
    for at, spec in enumerate(job.models):
        parent.send(Progress(0, f"preparing {spec.label}", "if it has a loop, try another `fill`"))
        try:
            models.append(Blueprint(parent, assignment, at, seats, ids))
        except ServiceError as error:
            raise RunError(error.code, f"{spec.label}: {error}") from None
        if sum(len(model.pieces) for model in models) > MAX_SUBGRAPHS:
            raise RunError(
                "too_many_subgraphs",
                f"the models give more than {MAX_SUBGRAPHS:,} subgraphs; raise `minimum_subgraph_size`,"
                " or use `unit_subgraph`",
            )
    return models


def _verify(parent: Parent, model: Blueprint, crew: Crew) -> Verdict | None:
    if model.flow.obstacle:
        message = f"the outputs of {model.spec.label} cannot be compared, as {model.flow.obstacle}"
        model.warnings.append(Notice(code="not_verified", message=message))
        return None
    parent.send(Progress(_LOADED, "verifying outputs"))
    return verify(model, crew)


def _profile(
    parent: Parent,
    job: ScenarioJob,
    assignment: Assignment,
    seats: Sequence[Seat],
    models: Sequence[Blueprint],
    crew: Crew,
) -> Profile:
    def report(done: float) -> None:
        advice = "lower `profile_num_runs`, or set `profile_online` to false"
        parent.send(Progress(_LOADED + (_PROFILED - _LOADED) * done, "profiling", advice))

    report(0)
    uploaded = assignment.files.get(job.profile_data_path or "") if job.profile_ref() else None
    file = read_profile(uploaded.path.read_bytes()) if uploaded else None
    return Profiler(job, seats, crew, assignment.profiles).profile(models, file, report)


def _demand(model: Blueprint, profile: Profile, seats: Sequence[Seat], backlog: int) -> Demand:
    spec, slo_us = model.spec, model.spec.slo_us
    if spec.slo_scale and not slo_us:
        slo_us = spec.slo_scale * max(
            profile.times_us[piece.subgraph.id] for piece in model.pieces if piece.whole
        )
    return Demand(slo_us, seats[0].id if spec.worker_id is None else spec.worker_id, backlog)


def _arrange(job: ScenarioJob, seats: Sequence[Seat], models: Sequence[Blueprint], crew: Crew) -> Arrangement:
    return Arrangement(
        workers=[seat.id for seat in seats],
        routes=[model.routes for model in models],
        queue_of=[job.queue_of(spec) for spec in job.models],
        policies=[POLICIES[scheduler] for scheduler in job.schedulers],
        window=job.schedule_window_size,
        transfer_us=crew.measure_transfer(),
    )
