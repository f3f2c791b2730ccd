from rich.console import RenderableType
from rich.text import Text

from app.cli.views.parts import facts, in_line, table
from app.formats.numbers import false_alarms
from benchd.suites import Cell, Suite

_MARKS = {False: "FAIL", None: "?", True: "ok"}
_VERDICTS = {
    False: ("NOT PASSED", "bold red"),
    None: ("INCONCLUSIVE", "bold yellow"),
    True: ("PASSED", "bold green"),
}


def _cell(cell: Cell | None) -> str:
    return f"{_MARKS[cell.passed]}  {cell.words}" if cell else "-"


def view(suite: Suite) -> list[RenderableType]:
    headers = ["model", *map(in_line, suite.pools)]
    notes = [("noise", false_alarms(suite))] if suite.false_alarm_chance else []
    notes += [
        ("details", f"benchd report {each.id}  # {in_line(each.name)} on {in_line(each.pool)}")
        for each in suite.worst_first()
        if not each.passed
    ]
    return [
        Text.assemble((in_line(suite.name), "bold"), f"  suite {suite.id}"),
        table(headers, ([row.name, *map(_cell, row.cells)] for row in suite.rows), len(headers)),
        facts(notes),
        Text.assemble(_VERDICTS[suite.passed], f": {in_line(suite.summary)}"),
    ]
