"""One model of a scenario, prepared: its subgraphs, and the tensors that pass between them."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from app.engine import feeds
from app.engine.messages import LocalFile
from app.engine.processes import Parent, Worker
from app.engine.scenario.seats import Seat
from app.engine.scenario.survey import ModelSource, survey
from app.engine.scenario.tensors import lay_out
from app.graph.slicing import Slicer
from app.scheduling.partition import partition
from app.scheduling.routes import Routes
from app.scheduling.schedulers import POLICIES
from app.scheduling.terms import Subgraph
from benchd import Device, Notice, ScenarioJob
from benchd.jobs import HASH_PREFIX
from benchd.scenario import Preparation


@dataclass(frozen=True)
class Piece:
    """A subgraph, as its worker loads it."""

    subgraph: Subgraph
    operators: frozenset[int]
    whole: bool
    """Then the model's own file is loaded, not a slice."""
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    scheduled: bool

    @property
    def profile_key(self) -> str:
        """It is stored, so its form must stay."""
        return (
            "whole" if self.whole else hashlib.sha256(repr(sorted(self.operators)).encode()).hexdigest()[:32]
        )


class Blueprint:
    def __init__(
        self,
        parent: Parent,
        job: ScenarioJob,
        at: int,
        file: LocalFile,
        seats: Sequence[Seat],
        ids: Iterator[int],
    ) -> None:
        self.spec = spec = job.models[at]
        self.sha256 = spec.graph.removeprefix(HASH_PREFIX)
        self.scheduler = job.schedulers[job.queue_of(spec)]
        self.flow = flow = Slicer(file.path).dataflow
        inputs = dict(zip(flow.inputs, file.model_facts.inputs, strict=True))
        self.source = ModelSource(spec.label, file.path, inputs, job.fill, job.seed)
        self.warnings: list[Notice] = []

        cpus = [seat.id for seat in seats if seat.device == Device.CPU]
        others = {
            seat.id: {op.index for op in flow.operators if op.type.upper() not in (seat.lacks or ())}
            for seat in seats
            if seat.device != Device.CPU
        }
        self.preparation = job.subgraph_preparation_type
        if not POLICIES[self.scheduler].splits:
            self.preparation = Preparation.NO_FALLBACK_SUBGRAPH
        elif others and flow.obstacle and self.preparation != Preparation.NO_FALLBACK_SUBGRAPH:
            self.preparation = Preparation.NO_FALLBACK_SUBGRAPH
            self.warnings.append(
                Notice(code="not_split", message=f"{spec.label} runs whole, as {flow.obstacle}")
            )
        self.partition = split = partition(flow, cpus, others, self.preparation, job.minimum_subgraph_size)

        wanted = dict.fromkeys(split.pieces, True)
        if (spec.slo_scale and not spec.slo_us) or not job.profile_online:
            # Both need the whole model's time on every worker, whether or not it may run there.
            wanted = {(seat.id, split.everything): False for seat in seats} | wanted
        self.pieces = [
            self._piece(Subgraph(next(ids), at, worker, units), scheduled)
            for (worker, units), scheduled in sorted(wanted.items())
        ]

        between = sorted({tensor for piece in self.pieces if not piece.whole for tensor in piece.outputs})
        with Worker(
            parent, partial(survey, model=self.source, outputs=flow.outputs, boundaries=between)
        ) as worker:
            worker.stage = "trying the model"
            self.survey = worker.result()
        # A stateful model's outputs may change shape, and strings have no fixed size.
        self.ports = {} if flow.obstacle else lay_out(self.survey.reference | self.survey.boundaries)
        self.routes = Routes(
            split,
            [piece.subgraph for piece in self.pieces if piece.scheduled],
            lambda done: self.size_bytes(flow.boundary(split.operators(split.everything & ~done))[0]),
            in_order=self.preparation != Preparation.FALLBACK_PER_WORKER,
        )

    def _piece(self, subgraph: Subgraph, scheduled: bool) -> Piece:
        operators, whole = (
            self.partition.operators(subgraph.units),
            subgraph.units == self.partition.everything,
        )
        inputs, outputs = (self.flow.inputs, self.flow.outputs) if whole else self.flow.boundary(operators)
        return Piece(subgraph, operators, whole, inputs, outputs, scheduled)

    @property
    def is_split(self) -> bool:
        return len(self.partition.units) > 1

    def size_bytes(self, tensors: Sequence[int]) -> int:
        fed = [self.source.inputs[tensor] for tensor in tensors if tensor in self.source.inputs]
        passed = [
            self.ports[tensor] for tensor in set(tensors) - self.source.inputs.keys() if tensor in self.ports
        ]
        return sum(math.prod(info.shape) * feeds.element_type(info).itemsize for info in fed) + sum(
            port.size_bytes for port in passed
        )

    def macs(self, piece: Piece) -> int:
        return sum(op.convolution_macs for op in self.flow.operators if op.index in piece.operators)
