"""A report as CSV: a row for each model or run."""

from app.analysis.series import series_of
from app.formats.tables import csv_rows
from benchd import Report

_FIGURES = (
    *(
        "device",
        "threads",
        "iterations",
        "p50_ms",
        "p95_ms",
        "p99_ms",
        "mean_ms",
        "min_ms",
        "max_ms",
        "stddev_ms",
    ),
    *("first_call_ms", "load_ms", "peak_rss_bytes", "throughput_items_per_s", "delegated_share"),
    *("requests", "completed", "throughput_requests_per_s", "slo_satisfaction"),
)


def summary_csv(report: Report) -> str:
    about = report.id, report.kind, report.name, report.pool, report.status, report.passed
    rows = [
        (*about, each.label, each.caveat, *map(each.figure, _FIGURES)) for each in series_of(report.result)
    ]
    return csv_rows([("id", "kind", "name", "pool", "status", "passed", "run", "caveat", *_FIGURES), *rows])
