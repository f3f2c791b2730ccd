"""A scenario on real workers."""

import contextlib
from collections import defaultdict

import numpy as np

from app.analysis import trust
from app.host.machine import LoadMeter
from app.host.messages import Progress
from app.host.processes import Parent
from app.kinds.scenario import demand
from app.kinds.scenario.arrangement import Scenario
from app.kinds.scenario.blueprint import Blueprint
from app.kinds.scenario.crew import Crew
from app.kinds.scenario.loop import Loop
from app.kinds.scenario.profiling import Profile, Profiler
from app.kinds.scenario.summary import Run
from app.kinds.scenario.verification import verify
from app.measure.outputs import Agreement
from app.messages import Outcome, ProfileKey
from app.scheduling.conduct import Conduct, conduct_of, overlaps_us
from benchd import Notice

_LOADED, _PROFILED = 0.03, 0.1
"""The progress that loading and profiling stand for."""


def run(parent: Parent, scenario: Scenario) -> Outcome:
    job, seats, models = scenario.job, scenario.seating.seats, scenario.models
    # A request needs a slot from its first step to its last, so one that runs whole needs it only on a worker.
    in_flight = len(seats) + sum(scenario.backlog(at) for at, model in enumerate(models) if model.is_split)
    has_room = scenario.seating.has_a_cpu_for_each_thread

    def report_profiling(done: float) -> None:
        advice = "lower `profile_num_runs`, or set `profile_online` to false"
        parent.send(Progress(_LOADED + (_PROFILED - _LOADED) * done, "profiling", advice))

    with contextlib.closing(Crew(parent, seats, models, in_flight, scenario.is_stream and has_room)) as crew:
        parent.send(Progress(0, "loading subgraphs", "raise `minimum_subgraph_size` or `timeout_s`"))
        for seat in seats:
            crew.start(seat.id)
        for seat in seats:
            crew.reply(seat.id)
        verdicts = [_verify(parent, model, crew) if job.verify_outputs else None for model in models]
        report_profiling(0)
        profile = Profiler(job, seats, crew, scenario.context).profile(models, report_profiling)
        loop = Loop(crew, job.availability_check_interval_ms * 1000, demand.end_us(job), scenario.plans_ahead)
        course = scenario.course(profile, crew.measure_transfer(), loop.release_slot)
        parent.send(Progress(_PROFILED, "measuring"))
        meter, cpu_s = LoadMeter(), crew.cpu_s()
        loop.run(course, lambda done: parent.send(Progress(_PROFILED + (1 - _PROFILED) * done, "measuring")))
        # A dead worker's CPU time is lost, and would pass for someone else's.
        background_load = None if loop.effort.failures else meter.read(crew.cpu_s() - cpu_s)

    finished = Run(scenario, verdicts, profile, course, loop.effort)
    result = finished.result()
    return Outcome(
        result,
        samples=finished.samples,
        warnings=[*finished.warnings(result), *loop.warnings, *trust.about_machine(background_load)],
        background_load=background_load,
        profiles=profile.measured,
        # Times on shared CPUs would not hold for other sets of workers.
        conduct=_conduct(finished, profile, loop) if has_room and not loop.effort.failures else {},
    )


def _verify(parent: Parent, model: Blueprint, crew: Crew) -> Agreement | None:
    if model.flow.obstacle:
        message = f"the outputs of {model.spec.label} cannot be compared, as {model.flow.obstacle}"
        model.warnings.append(Notice(code="not_verified", message=message))
        return None
    parent.send(Progress(_LOADED, "verifying outputs"))
    return verify(model, crew)


def _conduct(finished: Run, profile: Profile, loop: Loop) -> dict[ProfileKey, Conduct]:
    alike, steps = defaultdict(list), finished.steps
    for subgraph in np.unique(steps["subgraph"]).tolist():
        alike[profile.keys[subgraph]].append(subgraph)
    overlap_us, dispatch_us, found = overlaps_us(steps), np.array(loop.dispatch_us), {}
    for key, subgraphs in alike.items():
        own = np.isin(steps["subgraph"], subgraphs)
        if conduct := conduct_of(steps[own], overlap_us[own], dispatch_us):
            found[key] = conduct
    return found
