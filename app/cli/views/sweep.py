from rich.console import RenderableType

from app.cli.views.parts import facts, mebibytes, percent, table
from app.formats.numbers import number
from benchd import SweepResult
from benchd.sweep import SweepRun

_HEADERS = "run", "p50 ms", "p95", "p99", "mean", "items/s", "load ms", "peak MiB", "delegated", ""


def _row(run: SweepRun, is_best: bool) -> list[str]:
    if not (result := run.result):
        return [run.label, *"-" * (len(_HEADERS) - 2), "failed"]
    figures = result.p50_ms, result.p95_ms, result.p99_ms, result.mean_ms, result.throughput_items_per_s
    return [
        run.label + " (software)" * result.software,
        *map(number, (*figures, result.load_ms, mebibytes(result.peak_rss_bytes))),
        percent(result.delegation.share if result.delegation else None),
        "best" * is_best,
    ]


def view(result: SweepResult) -> list[RenderableType]:
    """A warning that several runs share stands once."""
    by_code: dict[str, list[tuple[str, str]]] = {}
    for run in result.runs:
        for warning in run.warnings:
            by_code.setdefault(warning.code, []).append((run.label, warning.message))
    warnings = [
        ("warning", f"{label}: {message}" + f" (likewise in {len(others)} more)" * bool(others))
        for (label, message), *others in by_code.values()
    ]
    rows = [_row(run, at == result.best) for at, run in enumerate(result.runs)]
    return [table(_HEADERS, rows), *([facts(warnings)] if warnings else [])]
