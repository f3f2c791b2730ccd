"""What snpe-diagview makes of a SNPEDiag.log: text, or CSV."""

import re
import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from app.analysis.profiles import spread
from app.errors import InvalidError
from app.formats.imports import snpe
from app.formats.imports.reading import Reading, Run, cut_off, left_out, refusal, several
from app.formats.imports.summary_rows import statistic_named
from app.formats.imports.text import cells_of, delimiter_of, find, folded, number, whole_number
from benchd import Notice
from benchd.fields import quote
from benchd.profile import OperatorTime, Unit

_TOOL = "snpe-diagview"
_PHASE = re.compile(r"([a-z][\w /()-]{0,80}):\s*([\d.]+)\s*(us|ms)", re.IGNORECASE)
_TIMED = re.compile(r"\d ?(?:[unm\u00b5]?s|cycles)\b", re.IGNORECASE)
_WHY_LEFT_OUT = "as not the time of a phase or a layer, or as a repeat"
_LAYER = re.compile(
    r"(?P<index>\d{1,9}):\s*(?:(?P<name>.{1,1000}?) : )??(?P<time>[\d.]+)\s*(?P<unit>us|cycles|none)"
    r"\s*:\s*(?P<runtime>\w{3,})(?:\s*:\s*(?P<last_name>.+))?",
    re.IGNORECASE,
)
_ELLIPSIS = re.compile(r"[\[(<]?(?:\.\.+|\u2026|snip)[\])>]?", re.IGNORECASE)


def _unit(written: str, device: str | None) -> Unit:
    """Where it gives none, a DSP's layers are in cycles."""
    if written.lower() in ("us", "microseconds"):
        return Unit.MICROSECONDS
    return Unit.CYCLES if "cycle" in written.lower() or device not in ("CPU", "GPU") else Unit.MICROSECONDS


def recognises_text(lines: Sequence[str]) -> bool:
    return any(
        re.match(
            "dnn runtime load|average snpe statistics|snpe (create|execute) statistics", line, re.IGNORECASE
        )
        for line in lines
    )


@dataclass
class _Section:
    """One graph's, in one log."""

    version: str | None = None
    phases: dict[str, float] = field(default_factory=dict)
    layers: list[OperatorTime] = field(default_factory=list)
    is_shortened: bool = False

    def run(self, warnings: list[Notice]) -> Run:
        runtime = {"name": "snpe", "version": self.version}
        return snpe.run_of(
            _TOOL, self.phases, self.layers, warnings, is_shortened=self.is_shortened, runtime=runtime
        )


def _layer(line: str) -> OperatorTime:
    if not (row := _LAYER.fullmatch(line)):
        raise cut_off(f"the row {quote(line)}")
    device = snpe.device_in(row["runtime"])
    return OperatorTime(
        index=int(row["index"]),
        mean=number(row["time"]),
        unit=_unit(row["unit"], device),
        device=device,
        name=row["last_name"] or (row["name"] and row["name"].removesuffix(" (cycles)")),
    )


def read_text(lines: Sequence[str]) -> Reading:
    sections, title, version, skipped = [_Section()], "", None, list[str]()
    for line in lines:
        section, in_layers = sections[-1], re.search("layer (execution )?times", title)
        version = find(r"^Software library version: (\S+)", line) or version
        if line.endswith(":") and not line[0].isdigit():
            title = line.lower()
        elif in_layers and re.match(r"\d+(:|$)", line):
            section.layers.append(_layer(line))
        elif in_layers and _ELLIPSIS.fullmatch(line):
            section.is_shortened = True
        elif "subnet" in title and line.lower().startswith("subnet"):
            continue  # It is the sum of its layers.
        elif "subnet" not in title and (row := _PHASE.fullmatch(line)) and not statistic_named(row[1]):
            name = snpe.phase_name(row[1])
            if name in section.phases and snpe.TOTAL in section.phases and name in ("load", snpe.TOTAL):
                sections.append(section := _Section())  # Another graph's, or another log's.
            section.version = section.version or version
            time_us = number(row[2]) * (1000 if row[3].lower() == "ms" else 1)
            if section.phases.setdefault(name, time_us) != time_us:
                skipped.append(quote(line))
        elif "subnet" not in title and snpe.phase_name(line.partition(":")[0]) == snpe.TOTAL:
            raise _unreadable_total(line)
        elif _TIMED.search(line):
            skipped.append(quote(line))
    warnings = left_out(skipped, _WHY_LEFT_OUT)
    return Reading(_TOOL, [each.run(warnings) for each in sections], warnings=warnings)


def _unreadable_total(line: str) -> InvalidError:
    return refusal(f"the row {quote(line)} gives no plain time in us; save the tool's whole output, unedited")


def _is_header(line: str) -> bool:
    return "layer id" in line.lower() and {"message", "layer id", "time"} <= set(folded(cells_of(line)))


def recognises_csv(lines: Sequence[str]) -> bool:
    return any(map(_is_header, lines))


@dataclass
class _Graph:
    """By message, and then by layer, every value."""

    phases: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    layers: dict[str, dict[int, list[float]]] = field(
        default_factory=lambda: defaultdict(lambda: defaultdict(list))
    )
    about: dict[int, OperatorTime] = field(default_factory=dict)


def read_csv(lines: Sequence[str]) -> Reading:
    start = next(at for at, line in enumerate(lines) if _is_header(line))
    delimiter, graphs = delimiter_of(lines[start]), defaultdict[str, _Graph](_Graph)
    header = folded(cells_of(lines[start], delimiter))
    if header[-1] == "runtimegraph name":  # Two names that the tool runs together.
        header[-1:] = "runtime", "graph name"
    skipped: list[str] = []
    for line in lines[start + 1 :]:
        cells = cells_of(line, delimiter)
        if _is_header(line):
            if folded(cells) != folded(cells_of(lines[start], delimiter)):
                raise several("tables with different columns")
            continue
        if not (len(cells) > 3 or line[0].isdigit()) or any(map(statistic_named, cells[:2])):
            if re.search(r"\d", line):  # Without a digit it is a prompt or a remark.
                skipped.append(quote(line))
            continue
        row = defaultdict(str, zip(header, cells, strict=False))
        if not row["time"]:
            raise cut_off(f"the row {quote(line)}")
        graph = graphs[row["graph name"]]
        message, value = snpe.phase_name(row["message"]), whole_number(row["time"])
        written, device = row["unit of measurement"] or row["runtime"], snpe.device_in(row["runtime"])
        if message.endswith("layer") and row["layer id"][:1].isdigit():
            if not written:
                raise cut_off(f"the row {quote(line)}")
            graph.layers[message][index := int(number(row["layer id"]))].append(value)
            graph.about[index] = OperatorTime(
                index=index,
                mean=0,
                unit=_unit(written, device),
                device=device,
                name=row["layer name"] or None,
            )
        elif message and written.lower() in ("us", "microseconds"):
            graph.phases[message].append(value)
        elif message.removeprefix("avg_") == snpe.TOTAL:
            raise _unreadable_total(line)
        else:
            skipped.append(quote(line))
    shared = graphs.pop("", _Graph()) if len(graphs) > 1 else _Graph()
    warnings = left_out(skipped, _WHY_LEFT_OUT)
    warnings += left_out(list(map(quote, shared.layers)), "as layers of no graph")
    runs = [_run(name, graph, shared, warnings) for name, graph in (graphs or {"": shared}).items()]
    return Reading(_TOOL, runs, warnings=warnings)


def _run(name: str, graph: _Graph, shared: _Graph, warnings: list[Notice]) -> Run:
    values = {**shared.phases, **graph.phases}
    if len(set(values.get(f"avg_{snpe.TOTAL}", []))) > 1:
        raise several("mean inference times for one graph, as two logs would")
    if hidden := sorted(shared.phases.keys() & graph.phases.keys()):
        if any(message.endswith(snpe.TOTAL) for message in hidden):
            raise refusal(
                "some inference times name a graph and others do not; save the tool's whole output again"
            )
        warnings += left_out(
            list(map(quote, hidden)), f"where it names no graph, as {quote(name)} has its own"
        )
    means = {message: statistics.fmean(each) for message, each in values.items()}
    phases = {message: mean for message, mean in means.items() if not message.startswith("avg_")}
    phases |= {
        message.removeprefix("avg_"): mean for message, mean in means.items() if message.startswith("avg_")
    }
    message = min(graph.layers, key=lambda message: message.startswith("avg_"), default="")
    layers = graph.layers.get(message, {})
    others = [
        quote(each) for each in graph.layers if each.removeprefix("avg_") != message.removeprefix("avg_")
    ]
    warnings += left_out(others, "as a second kind of time for the same layers")
    if len({len(each) for each in layers.values()}) > 1:
        raise cut_off("the table of layers")
    operators = [
        graph.about[index].model_copy(
            update={"mean": each[0]} if message.startswith("avg_") else spread(each)
        )
        for index, each in layers.items()
    ]
    run = snpe.run_of(_TOOL, phases, operators, warnings, label=name)
    if samples_us := values.get(snpe.TOTAL):
        if abs(means[snpe.TOTAL] - phases[snpe.TOTAL]) <= 1:  # The stated mean is cut to a whole microsecond.
            sampled = Run.of_samples([time_us / 1000 for time_us in samples_us])
            run.figures, run.samples_ms = run.figures | sampled.figures, sampled.samples_ms
        else:
            said = (
                f"the {len(samples_us)} listed inferences do not give the stated mean, so only that is kept"
            )
            warnings.append(Notice(code="samples_left_out", message=said))
    return run
