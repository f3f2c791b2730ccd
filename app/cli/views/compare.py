from rich.console import RenderableType

from app.analysis.series import series_of
from app.cli.views.parts import facts, mebibytes, table
from app.formats.numbers import number
from benchd import CompareResult

_COLUMNS = "p50", "p95", "mean", "first_call", "load"


def view(result: CompareResult) -> list[RenderableType]:
    rows = [
        [
            f"{side.label}" + f" ({side.caveat})" * bool(side.caveat),
            *(number(side.figure(f"{column}_ms")) for column in _COLUMNS),
            number(mebibytes(side.figure("peak_rss_bytes"))),
            f"{side.figure('iterations'):,}",
        ]
        for side in series_of(result)
        if side.figures
    ]
    notes = [("verdict", result.in_words()), *(("differs", cause.message) for cause in result.causes)]
    return [
        table(["", "p50 ms", "p95", "mean", "first call", "load", "peak MiB", "runs"], rows),
        facts(notes),
    ]
