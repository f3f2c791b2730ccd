"""Reports for services that track a figure over commits: Bencher, and github-action-benchmark."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence

from app.analysis.series import Series, headline_series
from app.errors import ConflictError
from app.formats.controls import one_line
from benchd import Report
from benchd.jobs import LOCAL_POOL


def _named(reports: Sequence[Report]) -> Iterator[tuple[str, str, Series]]:
    """Each figure's name, which is the same from commit to commit, and its statistic."""
    seen = Counter[str]()
    for report in reports:
        if not report.result:  # An empty list would pass for a run with no regression.
            raise ConflictError("no_result", f"format: it needs a result, and {report.reason()}")
        found = headline_series(report.result)
        if all(each.figure("mean_ms") is None for each in found):
            raise ConflictError("no_result", "format: it needs a time, and the report has none; use json")
        for series in found:
            label = series.label if len(found) > 1 or report.kind == "sweep" else None
            pool = None if report.pool == LOCAL_POOL else report.pool
            name = one_line(" / ".join(filter(None, (report.name, label, pool))))
            if series.caveat:
                name += f" ({series.caveat})"
            if metric := next(
                (each for each in ("p50_ms", "mean_ms") if series.figure(each) is not None), None
            ):
                seen[name] += 1
                yield name + f" #{seen[name]}" * (seen[name] > 1), metric, series


def bencher(reports: Sequence[Report]) -> str:
    def in_ns(series: Series, metric: str) -> dict[str, float]:
        figures = {
            "value": series.figure(metric),
            "lower_value": series.figure("min_ms"),
            "upper_value": series.figure("max_ms"),
        }
        return {key: time_ms * 1e6 for key, time_ms in figures.items() if time_ms is not None}

    return (
        json.dumps({name: {"latency": in_ns(series, metric)} for name, metric, series in _named(reports)})
        + "\n"
    )


def github_action_benchmark(reports: Sequence[Report]) -> str:
    entries = []
    for name, metric, series in _named(reports):
        entry = {
            "name": name,
            "unit": "ms",
            "value": series.figure(metric),
            "extra": metric.removesuffix("_ms"),
        }
        if (deviation := series.figure("stddev_ms")) is not None:
            entry["range"] = f"\u00b1 {deviation:.4g}"
        entries.append(entry)
    return json.dumps(entries) + "\n"
