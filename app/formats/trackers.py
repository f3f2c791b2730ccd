"""Reports for services that track a figure over commits: Bencher, and github-action-benchmark."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence

from app.analysis.series import NOT_RUN, Series, extra_metrics, headline_series
from app.errors import ConflictError
from app.formats.controls import one_line
from benchd import Report
from benchd.jobs import LOCAL_POOL
from benchd.metrics import Metric


def _named(reports: Sequence[Report]) -> Iterator[tuple[str, str, Series]]:
    """Each figure's name, which is the same from commit to commit, and its statistic."""
    seen = Counter[str]()
    for report in reports:
        if not report.result:  # An empty list would pass for a run with no regression.
            raise ConflictError("no_result", f"format: it needs a result, and {report.reason()}")
        found = headline_series(report.result)
        if all(each.figure("mean_ms") is None for each in found):
            raise ConflictError("no_result", "format: it needs a time, and the report has none; use json")
        for series in (each for each in found if each.caveat != NOT_RUN):
            label = series.label if len(found) > 1 or report.kind == "sweep" else None
            pool = None if report.pool == LOCAL_POOL else report.pool
            name = one_line(" / ".join(filter(None, (report.name, label, pool))))
            if series.caveat:
                name += f" ({series.caveat})"
            if metric := next(
                (each for each in ("p50_ms", "mean_ms") if series.figure(each) is not None), None
            ):
                seen[name] += 1
                yield f"{name} #{seen[name]}" if seen[name] > 1 else name, metric, series


def _tracked(series: Series) -> list[Metric]:
    """Top-1 agreement on random inputs says little, and a tracker has no place for the note that says so."""
    is_weak = getattr(series.figure("quality"), "source", None) == "random"
    return [each for each in extra_metrics([series]) if not (is_weak and each.name == "top1_agreement")]


def bencher(reports: Sequence[Report]) -> str:
    def in_ns(series: Series, metric: str) -> dict[str, float]:
        figures = {
            "value": series.figure(metric),
            "lower_value": series.figure("min_ms"),
            "upper_value": series.figure("max_ms"),
        }
        return {key: time_ms * 1e6 for key, time_ms in figures.items() if time_ms is not None}

    benchmarks = {
        name: {"latency": in_ns(series, metric)}
        | {extra.name: {"value": series.figure(extra.name)} for extra in _tracked(series)}
        for name, metric, series in _named(reports)
    }
    return json.dumps(benchmarks) + "\n"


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
        for extra in _tracked(series):
            value, unit = series.figure(extra.name), extra.unit
            if extra.higher_is_better:  # The action reads a whole file as "smaller is better".
                value, unit = 1 / max(value, 1e-9), f"1/({unit or extra.name})"
            if unit == "%":  # It judges the ratio of two values, which means nothing near 0.
                value, unit = 100 + value, "100 + %"
            entries.append({"name": f"{name}: {extra.name}", "unit": unit, "value": value})
    return json.dumps(entries) + "\n"
