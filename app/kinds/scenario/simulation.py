"""A scenario on a virtual clock, from what the pool has measured."""

import statistics
import time

from app.host.messages import Progress
from app.host.processes import Parent
from app.kinds.scenario.arrangement import Scenario, transfers_from
from app.kinds.scenario.profiling import Profile, Profiler
from app.kinds.scenario.summary import Run
from app.messages import Outcome
from app.scheduling.conduct import Conduct
from app.scheduling.simulator import Footprint, Simulator
from app.scheduling.terms import Request, Subgraph
from benchd import Device, Notice
from benchd.scenario_result import ProfileSource


def run(parent: Parent, scenario: Scenario) -> Outcome:
    job, seats, models = scenario.job, scenario.seating.seats, scenario.models
    profile = Profiler(job, seats, None, scenario.context).profile(models, lambda done: None)
    seen = _seen(scenario, profile)
    dispatch_us = next((each.dispatch_us for each in seen.values()), [0.0])
    conducts = [
        seen.get(subgraph) or Conduct([time_us], [time_us], 0, dispatch_us)
        for subgraph, time_us in sorted(profile.times_us.items())
    ]
    footprints = {
        seat.id: Footprint(
            seat.threads, seat.cpus if seat.runs_on == Device.CPU or seat.software else frozenset()
        )
        for seat in seats
        if not seat.described
    }
    course = scenario.course(profile, lambda *ends_and_size: statistics.median(dispatch_us))
    transfer_us = transfers_from(scenario.context.transfers, seats, lambda *ends_and_size: 0)

    def handing_us(request: Request, subgraph: Subgraph) -> float:
        """A real run's account of a part includes its copies."""
        size_bytes = models[request.model].routes.live_bytes(request.done)
        return 0 if subgraph.id in seen else transfer_us(request.last_worker, subgraph.worker, size_bytes)

    simulator = Simulator(conducts, footprints, job.seed, handing_us)
    simulator.run(
        course,
        scenario.plans_ahead,
        lambda: time.perf_counter_ns() / 1000,
        lambda done: parent.send(Progress(done, "simulating", "shorten `running_time_ms`")),
    )
    finished = Run(scenario, [None] * len(models), profile, course, simulator.effort)
    result = finished.result()
    doubts = {"simulated": "nothing ran: these figures are simulated from profiles, on a virtual clock"}
    has_neighbours = sum(bool(each.subgraphs_run) and each.id in footprints for each in result.workers) > 1
    known = {at for at, each in seen.items() if (each.crowded_us if has_neighbours else each.alone_us)}
    if thin := [
        model.graph
        for model in result.models
        if any(each.runs and each.id not in known and each.worker in footprints for each in model.subgraphs)
    ]:
        doubts["thin_profile"] = (
            f"no real run has shown how all parts of {', '.join(dict.fromkeys(thin))} vary"
            f" {'beside busy workers' if has_neighbours else 'alone'}; run these workers for real,"
            " with a CPU for each thread"
        )
    if job.verify_outputs:
        doubts["not_verified"] = "a simulation makes no outputs to verify"
    notices = [Notice(code=code, message=message) for code, message in doubts.items()]
    return Outcome(result, samples=finished.samples, warnings=[*notices, *finished.warnings(result)])


def _seen(scenario: Scenario, profile: Profile) -> dict[int, Conduct]:
    """By subgraph. A time that the job gives stands alone, unless it is this very measurement, saved to a file."""
    stored = scenario.context.profiles
    return {
        subgraph: found.conduct
        for subgraph, key in profile.keys.items()
        if (found := stored.get(key))
        and found.conduct
        and profile.sources[subgraph] in (ProfileSource.STORED, ProfileSource.FILE)
        and abs(found.time_us - profile.times_us[subgraph]) < 1
    }
