"""From a finished run's records to its result."""

from collections.abc import Sequence

import numpy as np

from app.analysis.statistics import distribution
from app.kinds.scenario import demand
from app.kinds.scenario.arrangement import Scenario
from app.kinds.scenario.profiling import Profile
from app.kinds.scenario.seats import Seat
from app.measure.outputs import Agreement
from app.scheduling.course import Course, EarlyEnd
from app.scheduling.ledger import DROPPED, FAILED, REQUESTS, STEPS, Effort, Fate
from app.scheduling.partition import members
from benchd import Notice, ScenarioResult
from benchd.scenario import ExecutionMode
from benchd.scenario_result import ModelResult, PlannerResult, SubgraphResult, WorkerResult

_BUSY_PLANNER = 0.2
_EARLY_ENDS = {
    EarlyEnd.TOO_MANY_RECORDS: "it reached the limit of stored requests; shorten `running_time_ms`",
    EarlyEnd.NOTHING_RUNS: "every request is dropped before it starts; raise the SLO above the model's latency",
}


class Run:
    def __init__(
        self,
        scenario: Scenario,
        verdicts: Sequence[Agreement | None],
        profile: Profile,
        course: Course,
        effort: Effort,
    ) -> None:
        self.job, self.seating, self.models = scenario.job, scenario.seating, scenario.models
        self.verdicts, self.profile, self.course, self.effort = verdicts, profile, course, effort
        self.requests, self.steps = course.ledger.requests(), course.ledger.steps()
        self.samples = {REQUESTS: self.requests, STEPS: self.steps}
        keeps_timetable = self.job.execution_mode == ExecutionMode.PERIODIC and not course.early_end
        self.timetable_us = demand.end_us(self.job) if keeps_timetable else None
        """The last period counts in full, and one model's backlog does not hold up another's last request."""
        self.duration_us = float(self.requests["ended_us"].max(initial=self.timetable_us or 1))

    def warnings(self, result: ScenarioResult) -> list[Notice]:
        notices = [*self.seating.warnings, *(each for model in self.models for each in model.warnings)]
        notices += self.profile.warnings
        if early_end := self.course.early_end:
            message = f"the run ended after {result.duration_ms:,.0f} ms, as {_EARLY_ENDS[early_end]}"
            notices.append(Notice(code="ended_early", message=message))
        return notices + doubts(result)

    def result(self) -> ScenarioResult:
        models = [self._model(at) for at in range(len(self.models))]
        with_slo = [
            (model.slo_satisfaction, model.requests) for model in models if model.slo_satisfaction is not None
        ]
        return ScenarioResult(
            models=models,
            workers=[self._worker(seat) for seat in self.seating.seats],
            planner=PlannerResult(
                cpus=sorted(self.seating.planner_cpus),
                passes=self.effort.passes,
                pass_mean_us=self.effort.planning_us / self.effort.passes,
                taken_ahead=self.effort.taken_ahead,
                release_lateness=distribution(
                    (self.requests["released_us"] - self.requests["scheduled_us"]) / 1000
                ),
            ),
            frames=self.course.frames,
            duration_ms=self.duration_us / 1000,
            throughput_requests_per_s=sum(model.completed for model in models) / (self.duration_us / 1e6),
            slo_satisfaction=sum(round(share * n) for share, n in with_slo) / sum(n for _, n in with_slo)
            if with_slo
            else None,
            simulated=self.job.simulate,
        )

    def _model(self, at: int) -> ModelResult:
        model, slo_us, verdict = self.models[at], self.course.demands[at].slo_us, self.verdicts[at]
        requests = self.requests[self.requests["model"] == at]
        completed = requests[requests["fate"] == Fate.COMPLETED]
        latencies_us = completed["ended_us"] - completed["scheduled_us"]
        runs = np.bincount(
            self.steps["subgraph"][~self.steps["failed"]], minlength=len(self.profile.times_us)
        )
        span_us = self.timetable_us and float(requests["ended_us"].max(initial=self.timetable_us))
        emulated = {seat.id for seat in self.seating.seats if seat.emulated}
        return ModelResult(
            graph=model.spec.label,
            sha256=model.sha256,
            runtime=next(iter(model.trials.values())).runtime,
            scheduler=model.scheduler,
            subgraph_preparation_type=model.preparation,
            slo_us=slo_us,
            requests=len(requests),
            completed=len(completed),
            dropped=int(np.isin(requests["fate"], DROPPED).sum()),
            failed=int(np.isin(requests["fate"], FAILED).sum()),
            slo_satisfaction=int((latencies_us <= slo_us).sum()) / len(requests)
            if slo_us and len(requests)
            else None,
            throughput_requests_per_s=len(completed) / ((span_us or self.duration_us) / 1e6),
            latency=distribution(latencies_us / 1000),
            queue_wait=distribution(completed["waited_us"] / 1000),
            subgraphs=[
                SubgraphResult(
                    id=(subgraph := piece.subgraph).id,
                    worker=subgraph.worker,
                    emulated=subgraph.worker in emulated,
                    units=members(subgraph.units),
                    operators=len(piece.operators),
                    scheduled=piece.scheduled,
                    profiled_us=self.profile.times_us[subgraph.id],
                    profile_source=self.profile.sources[subgraph.id],
                    fingerprint=self.profile.fingerprints[subgraph.id],
                    expected_us=self.course.estimator.smoothed_us[subgraph.id],
                    runs=int(runs[subgraph.id]),
                )
                for piece in model.pieces
            ],
            outputs_verified=verdict.agrees if verdict else None,
            outputs_max_difference=verdict.max_difference if verdict else None,
        )

    def _worker(self, seat: Seat) -> WorkerResult:
        own = [
            piece.subgraph.id
            for model in self.models
            for piece in model.pieces
            if piece.subgraph.worker == seat.id
        ]
        steps = self.steps[np.isin(self.steps["subgraph"], own)]
        return WorkerResult(
            id=seat.id,
            device=seat.device,
            emulated=seat.emulated,
            software=seat.software,
            described=seat.described,
            num_threads=seat.threads,
            cpu_masks=seat.mask,
            cpus=sorted(seat.cpus),
            busy_fraction=float((steps["ended_us"] - steps["began_us"]).sum()) / self.duration_us,
            subgraphs_run=int((~steps["failed"]).sum()),
            failures=self.effort.failures[seat.id],
        )


def doubts(result: ScenarioResult) -> list[Notice]:
    """What a reader of the latencies alone would miss."""
    notices = []

    def add(code: str, message: str) -> None:
        notices.append(Notice(code=code, message=message))

    for worker in result.workers:
        if worker.emulated:
            add("emulated", f"worker {worker.id} is an emulated {worker.device}: its times are the CPU's")
        if worker.described:
            add(
                "described",
                f"worker {worker.id} is a described {worker.device}: its times are those that the job gives",
            )
        if worker.software:
            add(
                "software_device",
                f"worker {worker.id} is a software {worker.device}: its times are not a real one's",
            )
    for model in result.models:
        if model.completed < model.requests:
            add(
                "requests_lost",
                f"{model.graph}: of {model.requests:,} requests {model.dropped:,} were dropped and"
                f" {model.failed:,} failed; its latencies cover only the rest",
            )
        if model.outputs_verified is False:
            add(
                "outputs_differ",
                f"{model.graph}: split, its outputs differ by {model.outputs_max_difference:.3g}",
            )
    planning = result.planner.passes * result.planner.pass_mean_us / 1000 / result.duration_ms
    if planning > _BUSY_PLANNER and result.throughput_requests_per_s:
        effect = "and a real one would be slower" if result.simulated else "and counts in the latencies"
        add(
            "planner_busy",
            f"planning took {planning:.0%} of the run, {effect}; set `schedule_window_size`,"
            " raise `minimum_subgraph_size`, or use a scheduler that plans less",
        )
    used = [worker for worker in result.workers if worker.subgraphs_run and not worker.described]
    for cpus in (set().union(*(worker.cpus for worker in used)), *(set(worker.cpus) for worker in used)):
        if (threads := sum(worker.num_threads for worker in used if cpus.issuperset(worker.cpus))) > len(
            cpus
        ):
            add(
                "more_threads_than_cpus",
                f"the workers' {threads} threads share {len(cpus)} CPUs and slow each other; lower `num_threads`",
            )
            break
    return notices
