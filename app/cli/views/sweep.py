from rich.console import RenderableType

from app.analysis.series import Series, series_of
from app.cli.views.parts import cells, facts, headings, marked, table
from benchd import SweepResult

_COLUMNS = (
    *("p50_ms", "p95_ms", "p99_ms", "mean_ms"),
    *("throughput_items_per_s", "load_ms", "peak_rss_bytes", "delegated_share"),
)


def _row(run: Series, is_best: bool) -> list[str]:
    remark = "failed" if not run.figures else "best" if is_best else ""
    return [marked(f"{run.label}", software=run.caveat), *cells(run, _COLUMNS), remark]


def view(result: SweepResult) -> list[RenderableType]:
    """A warning that several runs share is shown once."""
    by_code: dict[str, list[tuple[str, str]]] = {}
    for run in result.runs:
        for warning in run.warnings:
            by_code.setdefault(warning.code, []).append((run.label, warning.message))
    warnings = [
        ("warning", f"{label}: {message}" + (f" (likewise in {len(others)} more)" if others else ""))
        for (label, message), *others in by_code.values()
    ]
    rows = [_row(run, at == result.best) for at, run in enumerate(series_of(result))]
    return [table(["run", *headings(_COLUMNS), ""], rows), *([facts(warnings)] if warnings else [])]
