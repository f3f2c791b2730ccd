"""A scenario on a virtual clock, from what the pool has measured."""

import statistics
import time

from app.host.messages import Progress
from app.kinds.scenario.prepared_scenario import Scenario, transfers_from
from app.kinds.scenario.subgraph_profile import SubgraphProfile, SubgraphProfiler
from app.kinds.scenario.summary import FinishedRun
from app.messages import Outcome
from app.scheduling.distribution import TimingDistribution
from app.scheduling.protocol import Request, Subgraph
from app.scheduling.simulator import Footprint, Simulator
from app.targets.protocol import OnProgress
from benchd import Device, Notice
from benchd.scenario_result import ProfileSource


def run(scenario: Scenario, on_progress: OnProgress) -> Outcome:
    job, workers, models = scenario.job, scenario.layout.workers, scenario.models
    profile = SubgraphProfiler(scenario, None).profile(lambda done: None)
    measured = _stored_distributions(scenario, profile)
    dispatch_us = next((each.dispatch_us for each in measured.values()), [0.0])
    distributions = [
        measured.get(subgraph) or TimingDistribution([each.time_us], [each.time_us], 0, dispatch_us)
        for subgraph, each in sorted(profile.estimates.items())
    ]
    footprints = {
        worker.id: Footprint(
            worker.threads, worker.cpus if worker.runs_on == Device.CPU or worker.software else frozenset()
        )
        for worker in workers
        if not worker.described
    }
    state = scenario.initial_state(profile, lambda *ends_and_size: statistics.median(dispatch_us))
    table_us = transfers_from(scenario.context.transfers, workers, lambda *ends_and_size: 0)

    def transfer_us(request: Request, subgraph: Subgraph) -> float:
        """A measured distribution already includes the subgraph's copies."""
        size_bytes = models[request.model].routes.live_bytes[request.done]
        return 0 if subgraph.id in measured else table_us(request.last_worker, subgraph.worker, size_bytes)

    simulator = Simulator(distributions, footprints, job.seed, transfer_us)
    simulator.run(
        state,
        scenario.plans_ahead,
        lambda: time.perf_counter_ns() / 1000,
        lambda done: on_progress(Progress(done, "simulating", "shorten `running_time_ms`")),
    )
    finished = FinishedRun(scenario, [None] * len(models), profile, state, simulator.counters)
    result = finished.result(dispatch_us)
    caveats = {"simulated": "nothing ran: these figures are simulated from profiles, on a virtual clock"}
    has_neighbours = sum(bool(each.subgraphs_run) and each.id in footprints for each in result.workers) > 1
    known = {at for at, each in measured.items() if (each.crowded_us if has_neighbours else each.alone_us)}
    if thin := [
        model.graph
        for model in result.models
        if any(each.runs and each.id not in known and each.worker in footprints for each in model.subgraphs)
    ]:
        caveats["thin_profile"] = (
            f"no real run has shown how all parts of {', '.join(dict.fromkeys(thin))} vary"
            f" {'beside busy workers' if has_neighbours else 'alone'}; run these workers for real,"
            " with a CPU for each thread"
        )
    if job.verify_outputs:
        caveats["not_verified"] = "a simulation makes no outputs to verify"
    notices = [Notice(code=code, message=message) for code, message in caveats.items()]
    return Outcome(result, samples=finished.series, warnings=[*notices, *finished.warnings(result)])


def _stored_distributions(scenario: Scenario, profile: SubgraphProfile) -> dict[int, TimingDistribution]:
    """By subgraph id. A time from the job has no distribution, unless it is the stored time, saved to a file."""
    stored = scenario.context.profiles
    return {
        subgraph: found.conduct
        for subgraph, key in profile.keys.items()
        if (found := stored.get(key))
        and found.conduct
        and profile.estimates[subgraph].source in (ProfileSource.STORED, ProfileSource.FILE)
        and abs(found.time_us - profile.estimates[subgraph].time_us) < 1
    }
