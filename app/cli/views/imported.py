from rich.console import RenderableType

from app.cli.views.parts import facts, table
from app.formats.numbers import number
from benchd.imports import ImportResult

_COLUMNS = "mean", "p50", "p95", "p99", "min", "max", "first_call", "load"


def view(result: ImportResult) -> list[RenderableType]:
    rows = [
        [
            run.label,
            run.device or "-",
            "-" if run.iterations is None else f"{run.iterations:,}",
            *(number(getattr(run, f"{column}_ms")) for column in _COLUMNS),
        ]
        for run in result.runs
    ]
    headers = ["run", "device", "runs", "mean ms", *(column.replace("_", " ") for column in _COLUMNS[1:])]
    return [
        table(headers, rows),
        facts([("source", f"imported from {result.source}, not measured by this service")]),
    ]
