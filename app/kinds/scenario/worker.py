"""A scenario's worker process: it loads its subgraphs, then runs one whenever the runner says so."""

import functools
import gc
import os
import select
import struct
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from app import runtimes
from app.errors import RunError
from app.host.cpus import confine
from app.host.processes import Parent
from app.kinds.scenario.blueprint import Piece
from app.kinds.scenario.seats import Seat
from app.kinds.scenario.survey import ModelSource, Values
from app.kinds.scenario.tensors import Arena, Port
from app.kinds.scenario.tickets import TicketTaker
from app.runtimes.protocol import Load, Session, one_line

# Once loaded, the two ends exchange these fixed records, which cost less than pickles.
COMMAND = struct.Struct("=ii")
"""A subgraph's id, or PING; the request's slot."""
REPLY = struct.Struct("=qqq")
"""Nanoseconds: when it began, when it ended, and how long inference took. If negative, an error follows."""
PING = -1
_SPIN_S = 0.005


@dataclass(frozen=True)
class Brief:
    seat: Seat
    models: Sequence[ModelSource]
    requests: Sequence[Load | None]
    """What worked for each whole model on this worker's device."""
    ports: Sequence[Mapping[int, Port]]
    """By model."""
    pieces: Sequence[Piece]
    slot_bytes: int
    stays_awake: bool
    """It has a CPU to itself and a stream keeps it busy, so it spins through the short gaps."""


class _Loaded:
    def __init__(
        self, session: Session, piece: Piece, feed: Values, ports: Mapping[int, Port], arena: Arena
    ) -> None:
        self._session = session
        self._arena = arena
        self._fed = [(at, feed[tensor]) for at, tensor in enumerate(piece.inputs) if tensor in feed]
        self._taken = [(at, ports[tensor]) for at, tensor in enumerate(piece.inputs) if tensor not in feed]
        self._given = [(at, ports.get(tensor)) for at, tensor in enumerate(piece.outputs)]
        self._bind(0)

    def _bind(self, slot: int) -> None:
        view = self._arena.view
        self._slot = slot
        self._sources = self._fed + [(at, view(slot, port)) for at, port in self._taken]
        self._targets = [(at, view(slot, port) if port else None) for at, port in self._given]

    def run(self, slot: int) -> bytes:
        session, invoke, clock = self._session, self._session.invoke, time.monotonic_ns
        began = clock()
        if slot != self._slot:
            self._bind(slot)
        for position, values in self._sources:
            session.write(position, values)
        start = clock()
        invoke()
        inference = clock() - start
        for position, target in self._targets:
            if target is None:
                session.read(position)
            else:
                session.read_into(position, target)
        return REPLY.pack(began, clock(), inference)


def _load(brief: Brief, arena: Arena) -> dict[int, _Loaded]:
    seat, slicer = brief.seat, functools.cache(lambda at: brief.models[at].slicer())
    feeds = [model.feed() for model in brief.models]
    loaded = {}
    for piece in brief.pieces:
        at = piece.subgraph.model
        model, request, ports = brief.models[at], brief.requests[at], brief.ports[at]
        assert request
        if not piece.whole:
            shapes = {tensor: list(port.shape) for tensor, port in ports.items()} | model.shapes
            part = slicer(at).cut(piece.operators, piece.inputs, piece.outputs, shapes)
            request = replace(request, model=part, shapes={})
        try:
            session = runtimes.adapter(model.runtime).load(replace(request, threads=seat.threads))
            loaded[piece.subgraph.id] = _Loaded(session, piece, feeds[at], ports, arena)
            loaded[piece.subgraph.id].run(at)  # No request pays for a first call.
        except (RunError, RuntimeError, ValueError) as error:
            message = f"worker {seat.id} cannot run its part of {brief.models[at].label}: {one_line(error)}"
            raise RunError("load_failed", message) from None
    return loaded


def serve(parent: Parent, brief: Brief) -> None:
    channel, (*_, pipe, journals, tensors) = parent.channel.fileno(), parent.inherited
    try:
        confine(brief.seat.cpus)
        loaded = _load(brief, Arena(tensors, brief.slot_bytes))
        wholes = {piece.subgraph.model: loaded[piece.subgraph.id] for piece in brief.pieces if piece.whole}
        _obey(channel, TicketTaker(pipe, journals, brief.seat.id), loaded, wholes, brief.stays_awake)
    except (RuntimeError, ValueError) as error:
        raise RunError("invoke_failed", f"inference failed: {one_line(error)}") from None
    finally:
        os.write(channel, REPLY.pack(-1, -1, -1))


def _obey(
    channel: int,
    tickets: TicketTaker,
    loaded: Mapping[int, _Loaded],
    wholes: Mapping[int, _Loaded],
    stays_awake: bool,
) -> None:
    gc.collect()
    gc.disable()
    os.write(channel, REPLY.pack(0, 0, 0))  # Ready.
    while command := os.read(channel, COMMAND.size):
        subgraph, slot = COMMAND.unpack(command)
        reply = REPLY.pack(0, 0, 0) if subgraph == PING else loaded[subgraph].run(slot)
        while (model := tickets.take(reply)) is not None:
            reply = wholes[model].run(slot)
        os.write(channel, reply)
        if stays_awake:
            _spin(channel)


def _spin(channel: int) -> None:
    """A CPU that sleeps between two frames is slow to wake, and starts the next one cold."""
    until = time.monotonic() + _SPIN_S
    while not select.select([channel], (), (), 0)[0] and time.monotonic() < until:
        os.sched_yield()
