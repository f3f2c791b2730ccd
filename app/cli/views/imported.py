from rich.console import RenderableType

from app.analysis.series import series_of
from app.cli.views.parts import cells, facts, headings, table
from benchd.imports import ImportResult

_COLUMNS = "mean_ms", "p50_ms", "p95_ms", "p99_ms", "min_ms", "max_ms", "first_call_ms", "load_ms"


def view(result: ImportResult) -> list[RenderableType]:
    rows = [
        [
            run.label,
            run.device or "-",
            "-" if run.iterations is None else f"{run.iterations:,}",
            *cells(series, _COLUMNS),
        ]
        for run, series in zip(result.runs, series_of(result), strict=True)
    ]
    return [
        table(["run", "device", "runs", *headings(_COLUMNS)], rows),
        facts([("source", f"imported from {result.source}, not measured by this service")]),
    ]
