"""From a prepared scenario to its course, which is the same for a real run and a simulation."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from app.analysis.costs.table import SeriesKey, Table, lookup
from app.kinds.scenario import demand
from app.kinds.scenario.blueprint import Blueprint
from app.kinds.scenario.profiling import Profile
from app.kinds.scenario.seats import Seat, Seating
from app.messages import JobContext
from app.scheduling.course import Course, Demand, Limits
from app.scheduling.planner import Arrangement
from app.scheduling.routes import Transfer
from app.scheduling.schedulers import POLICIES
from app.scheduling.terms import Request
from app.scheduling.traffic import Step
from benchd import Runtime, ScenarioJob
from benchd.costs import backend_id
from benchd.scenario import ExecutionMode

_MAX_EMPTY_FRAMES = 100


@dataclass(frozen=True)
class Scenario:
    job: ScenarioJob
    context: JobContext
    seating: Seating
    models: Sequence[Blueprint]
    frames: Sequence[Mapping[int, Step]]

    @property
    def is_stream(self) -> bool:
        return self.job.execution_mode == ExecutionMode.STREAM

    @property
    def plans_ahead(self) -> bool:
        """Only in a stream does no request arrive, and none depend on another, until the frame has ended."""
        return self.job.plan_ahead and self.is_stream and not any(model.is_split for model in self.models)

    def backlog(self, model: int) -> int:
        return demand.backlog_of(self.job, self.frames, model)

    def course(
        self,
        profile: Profile,
        transfer_us: Transfer,
        on_end: Callable[[Request], None] = lambda request: None,
    ) -> Course:
        """`transfer_us` holds where the pool's cost table has no entry."""
        job, seats = self.job, self.seating.seats
        arrangement = Arrangement(
            workers=[seat.id for seat in seats],
            routes=[model.routes for model in self.models],
            queue_of=[job.queue_of(spec) for spec in job.models],
            policies=[POLICIES[scheduler] for scheduler in job.schedulers],
            window=job.schedule_window_size,
            transfer_us=transfers_from(self.context.transfers, seats, transfer_us),
        )
        return Course(
            demand.traffic_of(job, self.frames),
            [self._demand(at, profile) for at in range(len(self.models))],
            arrangement,
            profile.estimator(job.profile_smoothing_factor),
            Limits(self.context.max_records, _MAX_EMPTY_FRAMES if self.is_stream else math.inf),
            emulated={seat.id for seat in seats if seat.emulated},
            on_end=on_end,
        )

    def _demand(self, at: int, profile: Profile) -> Demand:
        model = self.models[at]
        spec, slo_us = model.spec, model.spec.slo_us
        if spec.slo_scale and not slo_us:
            slo_us = spec.slo_scale * max(
                profile.times_us[piece.subgraph.id] for piece in model.pieces if piece.whole
            )
        period_ms = spec.period_ms if self.job.execution_mode == ExecutionMode.PERIODIC else None
        return Demand(
            slo_us, model.fixed_worker, self.backlog(at), spec.batch_size / (1000 * (period_ms or math.inf))
        )


def transfers_from(table: Table, seats: Sequence[Seat], otherwise_us: Transfer) -> Transfer:
    """Only LiteRT's models are split. The table counts a tensor twice, as an input and an output."""
    backends = {
        seat.id: backend_id(Runtime.LITERT, seat.runs_on if seat.emulated else seat.device, seat.threads)
        for seat in seats
    }

    @functools.cache
    def transfer_us(source: int, destination: int, size_bytes: int) -> float:
        keys = (SeriesKey(backends[source], backends[destination], quant) for quant in (False, True))
        points = next(filter(None, map(table.get, keys)), None)
        return lookup(points, 2 * size_bytes) if points else otherwise_us(source, destination, size_bytes)

    return transfer_us
