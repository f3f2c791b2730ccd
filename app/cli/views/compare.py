from rich.console import RenderableType

from app.analysis.series import series_of
from app.cli.views.parts import cells, facts, headings, table
from benchd import CompareResult

_COLUMNS = "p50_ms", "p95_ms", "mean_ms", "first_call_ms", "load_ms", "peak_rss_bytes"


def view(result: CompareResult) -> list[RenderableType]:
    rows = [
        [
            f"{side.label} ({side.caveat})" if side.caveat else f"{side.label}",
            *cells(side, _COLUMNS),
            f"{side.figure('iterations'):,}",
        ]
        for side in series_of(result)
        if side.figures
    ]
    notes = [("verdict", result.in_words()), *(("differs", cause.message) for cause in result.causes)]
    return [table(["", *headings(_COLUMNS), "runs"], rows), facts(notes)]
