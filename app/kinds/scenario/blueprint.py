"""One model of a scenario, prepared: its subgraphs, and the tensors that pass between them."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from app.errors import RunError
from app.host.processes import Parent, ask
from app.kinds.scenario import survey
from app.kinds.scenario.seats import Seat
from app.kinds.scenario.survey import ModelSource, Trial, Values
from app.kinds.scenario.tensors import lay_out
from app.measure.inputs import ModelInputs
from app.measure.loading import with_fallback
from app.messages import JobContext
from app.models.dataflow import Dataflow
from app.models.protocol import Slices
from app.runtimes.protocol import Load
from app.scheduling.partition import partition
from app.scheduling.routes import Routes
from app.scheduling.schedulers import POLICIES
from app.scheduling.terms import Subgraph
from benchd import Device, Notice, ScenarioJob
from benchd.jobs import HASH_PREFIX
from benchd.scenario import Preparation

Answer = TypeVar("Answer")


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
        self, parent: Parent, context: JobContext, at: int, seats: Sequence[Seat], ids: Iterator[int]
    ) -> None:
        job = context.job
        assert isinstance(job, ScenarioJob)
        self._parent = parent
        self.spec = spec = job.models[at]
        self.sha256 = spec.graph.removeprefix(HASH_PREFIX)
        self.scheduler = job.schedulers[job.queue_of(spec)]
        model_inputs = ModelInputs(
            context.files[spec.graph], spec, context.files, job.fill, job.seed
        ).read_files()
        reader, path = model_inputs.format.reader(), model_inputs.model.path
        can_split = isinstance(reader, Slices)
        self.flow = flow = (
            reader.slicer(path).dataflow
            if isinstance(reader, Slices)
            else Dataflow.opaque(model_inputs.facts)
        )
        self.source = ModelSource(spec.label, model_inputs, flow.inputs)
        self.warnings: list[Notice] = []
        self._warn(*model_inputs.warnings())

        self.trials: dict[Device, Trial] = {}
        refusals = self._try_devices(context, {seat.runs_on for seat in seats})
        self.reference = next(iter(self.trials.values())).outputs if self.trials else {}
        """The whole model's outputs, from the CPU where that can run it."""
        seats = self._usable(seats, refusals)
        cpus = [seat.id for seat in seats if seat.device == Device.CPU]
        others = {
            seat.id: self.trials[seat.device].supported
            if seat.lacks is None
            else {op.index for op in flow.operators if op.type.upper() not in seat.lacks}
            for seat in seats
            if seat.device != Device.CPU
        }
        obstacle = flow.obstacle or ("the CPU cannot run its parts" if Device.CPU in refusals else None)
        self.preparation = job.subgraph_preparation_type
        if not POLICIES[self.scheduler].splits:
            self.preparation = Preparation.NO_FALLBACK_SUBGRAPH
        elif obstacle and self.preparation != Preparation.NO_FALLBACK_SUBGRAPH and (others or not can_split):
            self.preparation = Preparation.NO_FALLBACK_SUBGRAPH
            if others:
                self.warnings.append(
                    Notice(code="not_split", message=f"{spec.label} runs whole, as {obstacle}")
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
        self.boundaries: Values = {}
        if between:
            request = self.trials[Device.CPU].request
            self.boundaries = self._ask(
                partial(survey.boundaries, model=self.source, request=request, tensors=between)
            )
        # A stateful model's outputs may change shape, and strings have no fixed size.
        self.ports = {} if flow.obstacle else lay_out(self.reference | self.boundaries)
        self.routes = Routes(
            split,
            [piece.subgraph for piece in self.pieces if piece.scheduled],
            lambda done: self.size_bytes(flow.boundary(split.operators(split.everything & ~done))[0]),
            in_order=self.preparation != Preparation.FALLBACK_PER_WORKER,
        )

    def _ask(self, call: Callable[[Parent], Answer]) -> Answer:
        return ask(self._parent, call, "trying the model")

    def _warn(self, *notices: Notice) -> None:
        self.warnings += [
            Notice(code=each.code, message=f"{self.spec.label}: {each.message}") for each in notices
        ]

    def _try_devices(self, context: JobContext, devices: Set[Device]) -> dict[Device, RunError]:
        """Returns why some cannot run the model."""
        model_inputs, refusals = self.source.model_inputs, {}

        def attempt(request: Load) -> Trial:
            return self._ask(
                partial(survey.try_whole, model=self.source, request=request, outputs=self.flow.outputs)
            )

        for device in (each for each in Device if each in {Device.CPU, *devices}):
            try:
                self.trials[device], fallback = with_fallback(
                    model_inputs, context.on(device, model_inputs.request()), attempt
                )
                self._warn(*fallback)
            except RunError as error:
                refusals[device] = error
        return refusals

    def _usable(self, seats: Sequence[Seat], refusals: Mapping[Device, RunError]) -> list[Seat]:
        usable = [seat for seat in seats if seat.runs_on in self.trials]
        self.fixed_worker = seats[0].id if self.spec.worker_id is None else self.spec.worker_id
        for seat in (each for each in seats if each not in usable):
            error = refusals[seat.runs_on]
            if not usable or (POLICIES[self.scheduler].fixed and seat.id == self.fixed_worker):
                raise error
            self._warn(Notice(code="worker_unusable", message=f"worker {seat.id} gets none of it: {error}"))
        return usable

    def _piece(self, subgraph: Subgraph, scheduled: bool) -> Piece:
        operators, whole = (
            self.partition.operators(subgraph.units),
            subgraph.units == self.partition.everything,
        )
        inputs, outputs = (self.flow.inputs, self.flow.outputs) if whole else self.flow.boundary(operators)
        return Piece(subgraph, operators, whole, inputs, outputs, scheduled)

    def whole_on(self, worker: int) -> Piece:
        """Its id is -1 if the scenario has no such subgraph."""
        found = (piece for piece in self.pieces if piece.whole and piece.subgraph.worker == worker)
        return next(found, None) or self._piece(Subgraph(-1, -1, worker, self.partition.everything), False)

    @property
    def is_split(self) -> bool:
        return len(self.partition.units) > 1

    def size_bytes(self, tensors: Sequence[int]) -> int:
        sizes = {tensor: port.size_bytes for tensor, port in self.ports.items()}
        sizes |= zip(self.source.inputs, self.source.model_inputs.sizes_bytes, strict=True)
        return sum(sizes.get(tensor, 0) for tensor in set(tensors))

    def macs(self, piece: Piece) -> int:
        return sum(op.convolution_macs for op in self.flow.operators if op.index in piece.operators)
