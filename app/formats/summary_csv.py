"""A report as CSV: a row for each model or run."""

from collections.abc import Iterator, Sequence

from app.analysis.series import series_of
from app.formats.tables import csv_rows
from benchd import CompareResult, Report
from benchd.metrics import EXTRA_METRICS
from benchd.statistics import Statistics

_FIGURES = (
    *("device", "threads", "iterations", *Statistics.model_fields),
    *("first_call_ms", "load_ms", "peak_rss_bytes", "throughput_items_per_s", "delegated_share"),
    *("requests", "completed", "throughput_requests_per_s", "slo_satisfaction"),
)
_COMPARISON = "verdict", "change_pct", "low_pct", "high_pct"
_EXTRA = [metric.name for metric in EXTRA_METRICS]
"""These columns come last, so that the others keep their positions."""


def _rows(report: Report) -> Iterator[Sequence[object]]:
    about = report.id, report.kind, report.name, report.pool, report.status, report.passed
    for each in series_of(result := report.result):
        comparison: Sequence[object] = [None] * len(_COMPARISON)
        if isinstance(result, CompareResult) and each.figures is result.candidate:
            comparison = result.verdict, result.change_pct, *(result.interval_pct or (None, None))
        yield (
            *about,
            each.label,
            each.caveat,
            *map(each.figure, _FIGURES),
            *comparison,
            *map(each.figure, _EXTRA),
        )


def summary_csv(reports: Sequence[Report]) -> str:
    header = "id", "kind", "name", "pool", "status", "passed", "run", "caveat", *_FIGURES, *_COMPARISON
    return csv_rows([(*header, *_EXTRA), *(row for report in reports for row in _rows(report))])
