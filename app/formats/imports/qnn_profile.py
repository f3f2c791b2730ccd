"""The CSV that QNN's profiler writes through ONNX Runtime. It adds each session to the end of the file."""

import math
import re
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from app.analysis.profiles import spread
from app.formats.imports.reading import Reading, Run, cut_off, left_out, refusal
from app.formats.imports.text import cells_of, delimiter_of, folded, whole_number
from benchd import Notice
from benchd.fields import quote
from benchd.profile import Level, OperatorTime, PhaseTime, Profile, Unit

_COLUMNS = "message", "time", "unit of measurement", "event level", "event identifier"
_UNITS = {"us": Unit.MICROSECONDS, "cycles": Unit.CYCLES}
_NO_TIMES = {"count", "bytes", "object", "backend"}
_MESSAGE = re.compile(r"init|de-init|finalize|execute( \w+)*|node|backend|unknown")
_NODE_SUFFIX = re.compile(r"([: ]OpId_\d+)?( \((cycles|us)\))?$", re.IGNORECASE)


class _Event(NamedTuple):
    message: str
    value: float
    unit: Unit | None
    is_root: bool
    name: str


@dataclass
class _Step:
    """A graph's preparation, or one execution of it."""

    kind: str
    events: list[_Event]
    total_us: float

    @property
    def nodes(self) -> list[_Event]:
        return [each for each in self.events if each.message == "node" and each.unit]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(each.name for each in self.nodes)


Inference = list[_Step]
"""One execution of each graph."""


class Node(NamedTuple):
    graph: int
    name: str
    unit: Unit
    values: list[float]

    def operator(self) -> OperatorTime:
        return OperatorTime(**spread(self.values), unit=self.unit, name=self.name)


@dataclass
class Session:
    preparations: list[_Step] = field(default_factory=list)
    executions: list[_Step] = field(default_factory=list)

    @property
    def graphs(self) -> int:
        """A model that the CPU shares has a graph for each partition. No row names its graph."""
        finalised = sum(each.kind == "finalize" for each in self.preparations)
        loaded = sum(each.kind == "init" for each in self.preparations)
        return finalised or max(loaded, len({each.names for each in self.executions}))

    @property
    def shows_its_graphs(self) -> bool:
        return bool(self.executions[0].nodes) or any(each.kind == "finalize" for each in self.preparations)

    def inferences(self, graphs: int) -> list[Inference]:
        found = [self.executions[at : at + graphs] for at in range(0, len(self.executions), graphs)]
        if len(found[-1]) < graphs or len({tuple(step.names for step in each) for each in found}) > 1:
            raise refusal(
                f"the runs in QNN's profile differ in their nodes or graphs (it has {graphs}), so rows are lost or"
                " sessions are mixed; give each session its own `profiling_file_path`, and import it whole"
            )
        return found

    def phases(self, inferences: Sequence[Inference]) -> list[PhaseTime]:
        """The preparation's, and then the means of these inferences."""
        totals_us = defaultdict[str, float](float)
        for steps, count in ((self.preparations, 1), *((each, len(inferences)) for each in inferences)):
            for event in (event for step in steps for event in step.events):
                if event.unit == Unit.MICROSECONDS and event.message != "node":
                    words = re.findall(r"[^\W_]+", re.sub(r"^time for|time$", "", event.name.lower()))
                    totals_us["_".join(words)] += event.value / count
        return [PhaseTime(name=name, time_ms=total_us / 1000) for name, total_us in totals_us.items()]


def nodes_of(inferences: Sequence[Inference]) -> Iterator[Node]:
    for graph, steps in enumerate(zip(*inferences, strict=True)):
        for events in zip(*(step.nodes for step in steps), strict=True):
            unit = events[0].unit
            assert unit
            yield Node(
                graph, _NODE_SUFFIX.sub("", events[0].name, count=1), unit, [each.value for each in events]
            )


def _is_header(line: str) -> bool:
    return "identifier" in line.lower() and set(_COLUMNS) <= set(folded(cells_of(line)))


def recognises(lines: Sequence[str]) -> bool:
    return any(map(_is_header, lines))


def _events(lines: Sequence[str], skipped: list[str]) -> Iterator[_Event]:
    delimiter, header = None, list[str]()
    for line in lines:
        if _is_header(line):
            delimiter = delimiter_of(line)
            header = folded(cells_of(line, delimiter))
        elif delimiter:
            cells = cells_of(line, delimiter)
            row = dict(zip(header, cells, strict=False))
            message, value, unit, level, name = (row.get(column, "") for column in _COLUMNS)
            is_known, has_level = _MESSAGE.fullmatch(message.lower()), level.lower() in ("root", "sub-event")
            if not (is_known or has_level):
                if re.search(r"\d", line):
                    skipped.append(quote(line))
                continue
            if not (name and has_level):
                raise cut_off(f"the row {quote(line)}")
            if not is_known or unit.lower() not in _UNITS.keys() | _NO_TIMES:
                raise refusal(
                    f"the row {quote(line)} has a message or a unit that QNN does not write; import its file unedited"
                )
            if header[-1] == _COLUMNS[-1]:  # A name's commas are not quoted.
                name = ", ".join(cells[len(header) - 1 :])
            is_figure = unit.lower() in _UNITS or value.isdigit()
            figure = whole_number(value) if is_figure else 0
            yield _Event(message.lower(), figure, _UNITS.get(unit.lower()), level.lower() == "root", name)


def _steps(events: Sequence[_Event]) -> list[_Step]:
    """A step's total comes after the backend's own figures, and before its own sub-events."""
    steps, pending = list[_Step](), list[_Event]()
    for event in events:
        if event.is_root and event.message in ("init", "finalize", "execute", "de-init"):
            if event.unit != Unit.MICROSECONDS:
                raise refusal(f"{quote(event.name)} is not in microseconds; import QNN's file unedited")
            steps.append(_Step(event.message, [*pending, event], event.value))
            pending = []
        else:
            (pending if event.is_root or pending or not steps else steps[-1].events).append(event)
    if pending:
        raise cut_off("the last run in QNN's profile")
    for step in steps:
        roots = [each.name for each in step.events if each.is_root]
        has_lost_a_total = len(set(roots)) < len(roots) if step.kind == "execute" else bool(step.nodes)
        if has_lost_a_total:
            raise cut_off("a run in QNN's profile")
    return steps


def _without_repeats(steps: list[_Step]) -> list[_Step]:
    """After each graph, the profiler writes the preparations of all so far: a, a b, a b c."""
    last = steps[len(steps) - math.isqrt(2 * len(steps)) :]
    repeated = [step for count in range(len(last)) for step in last[: count + 1]]
    return last if repeated == steps else steps


def read_sessions(lines: Sequence[str]) -> tuple[list[Session], list[Notice]]:
    """Those that ran."""
    sessions, skipped = [Session()], list[str]()
    for step in _steps(list(_events(lines, skipped))):
        if step.kind == "execute":
            sessions[-1].executions.append(step)
        elif step.kind != "de-init":
            if sessions[-1].executions:
                sessions.append(Session())
            sessions[-1].preparations.append(step)
    for session in sessions:
        session.preparations = _without_repeats(session.preparations)
    if not (ran := [each for each in sessions if each.executions]):
        raise refusal("QNN's profile holds no finished run; call `run`, and then import the file")
    return ran, left_out(skipped, "as no event of QNN's")


def _run(session: Session) -> Run:
    inferences = session.inferences(session.graphs)
    warm = inferences[1:] or inferences  # The first run is a warm-up, unless it is the only one.
    first_us, *times_us = (sum(step.total_us for step in each) for each in (inferences[0], *warm))
    run = Run.of_samples(
        [time_us / 1000 for time_us in times_us],
        runtime={"name": "qnn"},
        first_call_ms=first_us / 1000,
        warmup=len(inferences) - len(warm),
        load_ms=sum(step.total_us for step in session.preparations) / 1000 or None,
    )
    operators = [node.operator() for node in nodes_of(warm)]
    run.profile = Profile(
        level=Level.DETAILED if operators else Level.BASIC,
        method="QNN's profiler. Nodes are as ONNX Runtime rewrote them, so they have no index",
        runs=len(warm),
        phases=session.phases(warm),
        operators=operators,
        inference_us=statistics.fmean(times_us),
    )
    return run


def _doubts(sessions: Sequence[Session]) -> Iterator[Notice]:
    yield Notice(
        code="profiled_timings",
        message="these runs were profiled, and cover only QNN's part of the model; measure without the profiler for a"
        " latency to ship by",
    )
    if (most := max(each.graphs for each in sessions)) > 1:
        yield Notice(
            code="several_graphs",
            message=f"a session has {most} graphs, and each sample is the sum of one execution of each; if they are"
            " of different models, give each its own `profiling_file_path`",
        )
    elif not all(each.shows_its_graphs for each in sessions):
        yield Notice(
            code="several_graphs",
            message="the file does not show how many graphs a session has, so each sample is one execution; if the"
            " model has several partitions, profile it at `detailed`",
        )
    events = (event for session in sessions for step in session.executions for event in step.events)
    if any("hvx threads" in each.name.lower() and not each.value for each in events):
        yield Notice(
            code="software_device",
            message="the HTP used no HVX threads, as in its simulator, whose times say nothing about a real one;"
            " measure on the hardware",
        )


def read(lines: Sequence[str]) -> Reading:
    sessions, warnings = read_sessions(lines)
    return Reading("qnn", list(map(_run, sessions)), warnings=[*_doubts(sessions), *warnings])
