"""A scenario on real workers."""

import contextlib
from collections import defaultdict

import numpy as np

from app.analysis import trust
from app.host.messages import Progress
from app.kinds.scenario import demand
from app.kinds.scenario.dispatcher import LocalDispatcher
from app.kinds.scenario.prepared_model import PreparedModel
from app.kinds.scenario.prepared_scenario import Scenario
from app.kinds.scenario.protocol import Dispatcher, Group
from app.kinds.scenario.remote.group import RemoteGroup
from app.kinds.scenario.remote.link_delay import Pace, about_link
from app.kinds.scenario.remote.planned import PlannedDispatcher
from app.kinds.scenario.remote.queued import QueuedDispatcher, choices_of
from app.kinds.scenario.subgraph_profile import SubgraphProfile, SubgraphProfiler
from app.kinds.scenario.summary import FinishedRun
from app.kinds.scenario.verification import verify
from app.kinds.scenario.worker_group import WorkerGroup
from app.measure.outputs import Agreement
from app.messages import Outcome, ProfileKey
from app.scheduling.distribution import TimingDistribution, distribution_of, overlaps_us
from app.targets.local.workers import LocalWorkers
from app.targets.protocol import OnProgress, Workers
from app.targets.remote.worker.workers import RemoteWorkers
from benchd import Notice, ScenarioJob
from benchd.scenario import ExecutionMode

_LOADED, _PROFILED = 0.03, 0.1
"""The job's progress after loading, and after profiling."""


def run(machine: Workers, scenario: Scenario, on_progress: OnProgress) -> Outcome:
    job, workers, models = scenario.job, scenario.layout.workers, scenario.models
    # A request holds a slot from its first step to its last. An unsplit one holds it only while it runs.
    in_flight = len(workers) + sum(scenario.backlog(at) for at, model in enumerate(models) if model.is_split)
    has_room = scenario.layout.has_a_cpu_for_each_thread

    def report_profiling(done: float) -> None:
        advice = "lower `profile_num_runs`, or set `profile_online` to false"
        on_progress(Progress(_LOADED + (_PROFILED - _LOADED) * done, "profiling", advice))

    with contextlib.closing(_group(machine, scenario, in_flight, scenario.is_stream and has_room)) as group:
        on_progress(Progress(0, "loading subgraphs", "raise `minimum_subgraph_size` or `timeout_s`"))
        group.start_all()
        agreements = [_verify(on_progress, model, group) if job.verify_outputs else None for model in models]
        report_profiling(0)
        profile = SubgraphProfiler(scenario, group).profile(report_profiling)
        dispatcher = _dispatcher(group, scenario)
        state = scenario.initial_state(profile, group.measure_transfer(), dispatcher.on_end)
        on_progress(Progress(_PROFILED, "measuring"))
        meter, cpu_s = machine.load_meter(), group.cpu_s()
        dispatcher.run(
            state, lambda done: on_progress(Progress(_PROFILED + (1 - _PROFILED) * done, "measuring"))
        )
        failures = dispatcher.counters.failures
        # A dead worker's CPU time is lost, and would be counted as background load.
        background_load = None if failures else meter.read(group.cpu_s() - cpu_s)

    finished = FinishedRun(scenario, agreements, profile, state, dispatcher.counters)
    result = finished.result(dispatcher.dispatch_us).model_copy(update={"link": dispatcher.link()})
    return Outcome(
        result,
        samples=finished.series,
        warnings=[
            *finished.warnings(result),
            *dispatcher.warnings,
            *about_link(result.link),
            *trust.about_machine(background_load),
        ],
        background_load=background_load,
        profiles=profile.measured,
        # Times measured on shared CPUs would be wrong for other sets of workers.
        conduct=_distributions(finished, profile, dispatcher) if has_room and not failures else {},
    )


def _group(machine: Workers, scenario: Scenario, in_flight: int, stays_awake: bool) -> Group:
    if isinstance(machine, RemoteWorkers):
        return RemoteGroup(machine, scenario.layout.workers, scenario.models, in_flight, stays_awake)
    assert isinstance(machine, LocalWorkers)
    return WorkerGroup(machine.parent, scenario.layout.workers, scenario.models, in_flight, stays_awake)


def _dispatcher(group: Group, scenario: Scenario) -> Dispatcher:
    retry_after_us, end_us = scenario.job.availability_check_interval_ms * 1000, demand.end_us(scenario.job)
    if isinstance(group, WorkerGroup):
        return LocalDispatcher(group, retry_after_us, end_us, scenario.plans_ahead)
    assert isinstance(group, RemoteGroup)
    pace = _pace(scenario.job)
    if choices := choices_of(scenario):
        return QueuedDispatcher(group, pace, scenario, choices)
    split = {at for at, model in enumerate(scenario.models) if model.is_split}
    return PlannedDispatcher(group, pace, retry_after_us, end_us, split)


def _pace(job: ScenarioJob) -> Pace:
    if job.execution_mode != ExecutionMode.PERIODIC:
        return Pace()
    return (
        Pace(periods_us=demand.periods_us(job)) if job.closed_loop else Pace(timetable_us=demand.end_us(job))
    )


def _verify(on_progress: OnProgress, model: PreparedModel, group: Group) -> Agreement | None:
    if model.flow.obstacle:
        message = f"the outputs of {model.config.label} cannot be compared, as {model.flow.obstacle}"
        model.warnings.append(Notice(code="not_verified", message=message))
        return None
    on_progress(Progress(_LOADED, "verifying outputs"))
    return verify(model, group)


def _distributions(
    finished: FinishedRun, profile: SubgraphProfile, dispatcher: Dispatcher
) -> dict[ProfileKey, TimingDistribution]:
    alike, steps = defaultdict(list), finished.steps
    for subgraph in np.unique(steps["subgraph"]).tolist():
        alike[profile.keys[subgraph]].append(subgraph)
    overlap_us, dispatch_us, found = overlaps_us(steps), np.array(dispatcher.dispatch_us), {}
    for key, subgraphs in alike.items():
        own = np.isin(steps["subgraph"], subgraphs)
        if distribution := distribution_of(steps[own], overlap_us[own], dispatch_us):
            found[key] = distribution
    return found
