"""Reports as text for a terminal, one module for each kind of job."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from rich.console import Console, RenderableType
from rich.text import Text

from app.analysis.series import series_of
from app.cli.outcome import printable
from app.cli.views import calibrate, compare, imported, latency, prediction, profile, ranking, scenario, sweep
from app.cli.views.parts import facts
from app.formats.numbers import number
from benchd import Kind, Machine, MachineInfo, Prediction, Profile, Report, Status
from benchd.machines import MachineState

VIEWS: dict[Kind, Callable[[Any], list[RenderableType]]] = {
    Kind.LATENCY: latency.view,
    Kind.SCENARIO: scenario.view,
    Kind.SWEEP: sweep.view,
    Kind.COMPARE: compare.view,
    Kind.IMPORT: imported.view,
    Kind.CALIBRATE: calibrate.view,
}
_MOST_OPERATORS = 10


def render(report: Report, profiles: Mapping[int, Profile] | None = None) -> str:
    """`profiles` are by the position of their run."""
    blocks: list[RenderableType] = [Text.assemble((report.name, "bold"), f"  {report.kind} {report.id}")]
    if report.result:
        blocks += VIEWS[report.kind](report.result)
    for at, each in (profiles or {}).items():
        label = series_of(report.result)[at].label
        blocks += [
            "",
            Text(printable(f"{each.level} profile" + f" of {label}" * bool(label)), "bold"),
            *profile.view(each, _MOST_OPERATORS),
            "",
        ]
    notes = (
        [("machine", ", ".join([_machine(report.machine), *_vitals(report.machine)]))]
        if report.machine
        else []
    )
    notes += [("tags", ", ".join(f"{key}={value}" for key, value in report.tags.items()))] * bool(report.tags)
    notes += [
        (
            "budget",
            f"{check.label}: {number(check.value)}, limit {check.limit:g}: {'met' if check.met else 'MISSED'}",
        )
        for check in report.budgets
    ]
    notes += [("warning", warning.message) for warning in report.warnings]
    return _text([*blocks, facts(notes), _verdict(report)])


def render_profile(found: Profile) -> str:
    return _text(profile.view(found, None))


def render_prediction(predicted: Prediction, every_operator: bool) -> str:
    return _text(prediction.view(predicted, None if every_operator else _MOST_OPERATORS))


def render_ranking(reports: Sequence[Report]) -> str:
    return _text(ranking.view(reports))


def render_machine(machine: MachineInfo) -> str:
    state = [
        machine.state,
        machine.job and f"job {machine.job}",
        machine.state == MachineState.LOST
        and machine.seen_at
        and f"last seen {machine.seen_at:%Y-%m-%dT%H:%M:%SZ}",
        *_vitals(machine),
        machine.load_average_1m is not None and f"load {machine.load_average_1m:.2f}",
        machine.canary_ms and f"canary {number(machine.canary_ms)} ms",
    ]
    rows = [("state", ", ".join(str(each) for each in state if each))]
    rows += [("warning", warning.message) for warning in machine.warnings]
    for runtime in machine.runtimes:
        rows.append((str(runtime.name), runtime.version or f"no: {runtime.problem}"))
        for each in (each for each in machine.devices if each.runtime == runtime.name):
            found = ", ".join(
                filter(
                    None,
                    (
                        "yes" if each.ran_sample else "loads, but took none of the sample model",
                        each.name,
                        "software" * each.software,
                    ),
                )
            )
            rows.append((f"  {each.device}", found if each.available else f"no: {each.problem}"))
    return _text([Text(printable(f"{machine.pool}: {_machine(machine)}"), "bold"), facts(rows)])


def _text(blocks: list[RenderableType]) -> str:
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = max(console.width, 110)
    with console.capture() as captured:
        for block in blocks:
            console.print(block, soft_wrap=isinstance(block, Text) or None)
    return "".join(f"{line.rstrip()}\n" for line in captured.get().splitlines()) + "\n"


def phone_in_words(machine: Machine) -> str:
    assert machine.phone
    clusters = (
        f"{len(each.cpus)} " + (f"x {each.top_khz / 1e6:.2f} GHz" if each.top_khz else "CPUs")
        for each in machine.phone.clusters
    )
    return f"{machine.phone.model}, {machine.phone.chip}, {machine.os}, {' + '.join(clusters)}"


def _machine(machine: Machine) -> str:
    words = [machine.name, *filter(None, (machine.cpu, f"{machine.cores} cores" if machine.cores else None))]
    if machine.phone:
        words[1:] = [phone_in_words(machine)]
    if machine.governor:
        words.append(f"governor {machine.governor}")
    if machine.background_load and machine.background_load.cpu_pct is not None:
        words.append(f"background load {machine.background_load.cpu_pct:g}%")
    return ", ".join(words)


def _vitals(machine: Machine) -> list[str]:
    known = ("{:.0f} °C", machine.temperature_c), ("battery {:.0f}%", machine.battery_pct)
    return [words.format(value) for words, value in known if value is not None]


def _verdict(report: Report) -> Text:
    if report.passed:
        return Text("PASSED", "bold green")
    if report.passed is None and report.result:
        return Text("INCONCLUSIVE", "bold yellow")
    if report.passed is None:
        return Text(f"{report.status.upper()}: {report.progress:.0%} done", "bold yellow")
    log = f"\nFor its log: benchd report {report.id} --log" if report.status == Status.FAILED else ""
    return Text.assemble(("NOT PASSED", "bold red"), f": {printable(report.reason())}{log}")
