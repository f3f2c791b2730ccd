"""A scenario's worker process: it loads its subgraphs, then runs one whenever the runner says so."""

import functools
import gc
import os
import struct
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from app import runtimes
from app.engine.cpus import confine
from app.engine.processes import Parent
from app.engine.scenario.blueprint import Piece
from app.engine.scenario.seats import Seat
from app.engine.scenario.survey import ModelSource, Values
from app.engine.scenario.tensors import Arena, Port
from app.engine.scenario.tickets import TicketTaker
from app.errors import RunError
from app.graph.slicing import Slicer
from app.runtimes.protocol import Load, Session, one_line
from benchd import Device, Runtime

# Once loaded, the two ends exchange these fixed records, which cost less than pickles.
COMMAND = struct.Struct("=ii")
"""A subgraph's id, or PING; the request's slot."""
REPLY = struct.Struct("=qqq")
"""Nanoseconds: when it began, when it ended, and how long inference took. If negative, an error follows."""
PING = -1


@dataclass(frozen=True)
class Brief:
    seat: Seat
    models: Sequence[ModelSource]
    ports: Sequence[Mapping[int, Port]]
    """By model."""
    pieces: Sequence[Piece]
    slot_bytes: int


class _Loaded:
    def __init__(
        self, session: Session, piece: Piece, feed: Values, ports: Mapping[int, Port], arena: Arena
    ) -> None:
        self._session = session
        self._arena = arena
        self._fed = [(at, feed[tensor]) for at, tensor in enumerate(piece.inputs) if tensor in feed]
        self._taken = [(at, ports[tensor]) for at, tensor in enumerate(piece.inputs) if tensor not in feed]
        self._given = [(at, ports.get(tensor)) for at, tensor in enumerate(piece.outputs)]

    def run(self, slot: int) -> bytes:
        session, view, clock = self._session, self._arena.view, time.monotonic_ns
        began = clock()
        for position, values in self._fed:
            session.write(position, values)
        for position, port in self._taken:
            session.write(position, view(slot, port))
        invoke = session.invoke
        start = clock()
        invoke()
        inference = clock() - start
        for position, home in self._given:
            if home:
                session.read_into(position, view(slot, home))
            else:
                session.read(position)
        return REPLY.pack(began, clock(), inference)


def _load(brief: Brief, arena: Arena) -> dict[int, _Loaded]:
    seat, adapter, slicer = brief.seat, runtimes.adapter(Runtime.LITERT), functools.cache(Slicer)
    feeds = [model.feed() for model in brief.models]
    loaded = {}
    for piece in brief.pieces:
        at = piece.subgraph.model
        path, ports = brief.models[at].path, brief.ports[at]
        shapes = {tensor: port.shape for tensor, port in ports.items()}
        model = (
            path if piece.whole else slicer(path).cut(piece.operators, piece.inputs, piece.outputs, shapes)
        )
        try:
            session = adapter.load(
                Load(model, device=Device.CPU if seat.emulated else seat.device, threads=seat.threads)
            )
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
        _obey(channel, TicketTaker(pipe, journals, brief.seat.id), loaded, wholes)
    except (RuntimeError, ValueError) as error:
        raise RunError("invoke_failed", f"inference failed: {one_line(error)}") from None
    finally:
        os.write(channel, REPLY.pack(-1, -1, -1))


def _obey(
    channel: int, tickets: TicketTaker, loaded: Mapping[int, _Loaded], wholes: Mapping[int, _Loaded]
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
