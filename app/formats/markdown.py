"""A report as a comment for a pull request."""

import re
from collections.abc import Iterable, Sequence

from app.analysis.series import series_of
from app.formats.numbers import number
from benchd import CompareResult, LatencyResult, Report

_OUTCOMES = {True: "passed", False: "not passed", None: "no verdict"}
_COLUMNS = {
    "p50_ms": "p50 ms",
    "p95_ms": "p95 ms",
    "p99_ms": "p99 ms",
    "mean_ms": "Mean ms",
    "load_ms": "Load ms",
}
_MOST_ROWS = 100
"""GitHub refuses a comment of over 65,536 characters."""


def _text(written: object) -> str:
    """No markup, link or mention can come of it. The references keep a viewer from making one after parsing."""
    escaped = re.sub(r"[\\`*_\[\]<>|&~$!]", r"\\\g<0>", " ".join(str(written).split()))
    return re.sub(r"([@#])(?=\w)|(:)(?=//)|(?<=www)(\.)", lambda match: f"{match[0]}&#8203;", escaped)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    shown = list(rows)
    if len(shown) > _MOST_ROWS:
        shown[_MOST_ROWS:] = [[f"and {len(shown) - _MOST_ROWS} more", *[""] * (len(header) - 1)]]
    lines = [header, ["---", *["---:"] * (len(header) - 1)], *shown]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _list(title: str, items: Sequence[str]) -> list[str]:
    shown = [*items[:_MOST_ROWS], *[f"and {len(items) - _MOST_ROWS} more"] * (len(items) > _MOST_ROWS)]
    return [f"**{title}**", "\n".join(f"- {_text(item)}" for item in shown)] if items else []


def markdown(report: Report) -> str:
    blocks = [
        f"### benchd: {_text(report.name)}: {_OUTCOMES[report.passed]}",
        f"Outcome: {_text(report.reason())}.",
    ]
    if report.result:
        rows = (
            [
                _text(each.label or report.name) + f" ({each.caveat})" * bool(each.caveat),
                *(number(each.figure(name)) for name in _COLUMNS),
                number((peak := each.figure("peak_rss_bytes")) and peak / 2**20),
            ]
            for each in series_of(report.result)
        )
        blocks.append(_table(["", *_COLUMNS.values(), "Peak MiB"], rows))
    if isinstance(report.result, LatencyResult) and report.result.stages:
        rows = ([name, number(times.p50_ms), number(times.p95_ms)] for name, times in report.result.stages)
        blocks.append(_table(["Stage", "p50 ms", "p95 ms"], rows))
    if report.budgets:
        checks = sorted(report.budgets, key=lambda check: check.met)
        rows = (
            [_text(each.label), number(each.value), f"{each.limit:g}", "met" if each.met else "**missed**"]
            for each in checks
        )
        blocks.append(_table(["Budget", "Value", "Limit", ""], rows))
    if isinstance(report.result, CompareResult):
        blocks += _list("What differs", [cause.message for cause in report.result.causes])
    blocks += _list("Warnings", [warning.message for warning in report.warnings])
    about = [
        f"Report {report.id}",
        f"pool {report.pool}",
        *([f"machine {report.machine.name}"] if report.machine else []),
    ]
    about += [f"{key}={value}" for key, value in report.tags.items()]
    return "\n\n".join([*blocks, _text(", ".join(about))]) + "\n"
