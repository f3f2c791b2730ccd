"""Reports as one comment for a pull request. What does not fit is counted, and the worst rows stay."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence

from app.analysis.budgets import LOWER_LIMITS
from app.analysis.series import Series, extra_metrics, present_metrics, series_of
from app.formats.controls import one_line
from app.formats.numbers import budget_value, cell, heading, number
from app.formats.quality_lines import quality_lines, remarks
from app.formats.sustained_lines import sustained_lines
from benchd import CompareResult, LatencyResult, Report, SweepResult
from benchd.metrics import METRICS, QUALITY_METRICS
from benchd.quality import NOT_FINITE
from benchd.reports import BudgetCheck

OUTCOMES = {False: "not passed", None: "no verdict", True: "passed"}
"""The worst first."""
_COLUMNS = "p50_ms", "p95_ms", "p99_ms", "mean_ms", "load_ms", "peak_rss_bytes"
MOST_BYTES = 60_000
"""GitHub refuses a comment of over 65,536 characters. This leaves room for a workflow's own words."""
_ROW_LIMITS = 100, 30, 10, 3, 1
"""For each table and list. The first with which the comment fits is used."""
_MOST_IN_OUTCOME = 5
_LONGEST_NAME, _LONGEST_MESSAGE = 300, 2000


def escaped(written: str, longest: int = _LONGEST_NAME) -> str:
    """Escapes markup, links and mentions. Zero-width spaces stop a viewer from making links after parsing."""
    if len(written) > longest:  # Both ends stay, since long names often differ only at one of them.
        written = f"{written[: longest // 2]}\u2026{written[-longest // 2 :]}"
    escaped = re.sub(r"[\\`*_\[\]<>|&~$!]", r"\\\g<0>", " ".join(one_line(written).split()))
    return re.sub(r"([@#])(?=\w)|(:)(?=//)|(?<=www)(\.)", lambda match: f"{match[0]}&#8203;", escaped)


def table(
    header: Sequence[str], rows: Iterable[Sequence[str]], left_out: int = 0, align: str = "---:"
) -> str:
    lines = [header, ["---", *[align] * (len(header) - 1)], *rows]
    if left_out > 0:
        lines.append([f"and {left_out:,} more", *[""] * (len(header) - 1)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _list(title: str, items: Sequence[str], most: int) -> list[str]:
    shown = [escaped(item, _LONGEST_MESSAGE) for item in items[:most]]
    if len(items) > most:
        shown.append(f"and {len(items) - most:,} more")
    return [f"**{title}**", "\n".join(f"- {item}" for item in shown)] if items else []


def _severity(check: BudgetCheck) -> tuple[bool, float]:
    """Whether it is missed, and how many times its limit it is. An absent figure is the worst."""
    if check.value is None:
        return (False, 0) if check.met else (True, math.inf)
    used, allowed = (check.limit, check.value) if check.name in LOWER_LIMITS else (check.value, check.limit)
    return not check.met, used / allowed if allowed > 0 else math.inf


def _outcome(report: Report, checks: Sequence[BudgetCheck], most: int) -> str:
    missed = [check for check in checks if not check.met]
    reason = escaped(report.model_copy(update={"budgets": missed[:most]}).reason(), _LONGEST_MESSAGE)
    if len(missed) > most and not report.error:
        return f"Outcome: {reason}; and {len(missed) - most:,} more missed, of {len(checks):,} budgets."
    return f"Outcome: {reason}."


def _worst_first(series: Sequence[Series], checks: Sequence[BudgetCheck]) -> list[Series]:
    """Those that missed a budget, then those without a time, then the slowest."""
    subjects = dict.fromkeys(check.subject for check in checks if not check.met)
    places = {subject: at for at, subject in enumerate(subjects)}
    return sorted(
        series, key=lambda each: (places.get(each.label, len(places)), -(each.figure("mean_ms") or math.inf))
    )


def _figures(report: Report, checks: Sequence[BudgetCheck], most: int) -> str:
    series, metrics = series_of(report.result), [METRICS[name] for name in _COLUMNS]
    standing: dict[int, list[str]] = {}
    if isinstance(report.result, SweepResult):
        metrics += present_metrics(series, [METRICS["model_bytes"], *QUALITY_METRICS])
        standing = {id(each): [remark] for each, remark in zip(series, remarks(report.result), strict=True)}
    metrics += [metric for metric in extra_metrics(series) if metric not in QUALITY_METRICS]
    # A percentile, such as p50, keeps its small letter.
    headings = [re.sub(r"^(?!p\d).", lambda first: first[0].upper(), heading(metric)) for metric in metrics]
    rows = (
        [
            escaped(each.label or report.name) + (f" ({each.caveat})" if each.caveat else ""),
            *(cell(each, metric) for metric in metrics),
            *standing.get(id(each), []),
        ]
        for each in (_worst_first(series, checks)[:most] if len(series) > most else series)
    )
    return table(["", *headings, *([""] if standing else [])], rows, len(series) - most)


def _quality(report: Report, most: int) -> list[str]:
    lines = [f"{label.capitalize()}: {words}" for label, words in quality_lines(report)]
    if isinstance(result := report.result, SweepResult) and result.has_best:  # A cut table may lack its row.
        lines.insert(0, f"Best: {result.runs[result.best].label}")
    return [f"{escaped(lines[0], _LONGEST_MESSAGE)}."] if len(lines) == 1 else _list("Quality", lines, most)


def _section(report: Report, most: int) -> str:
    checks = sorted(report.budgets, key=_severity, reverse=True)
    blocks = [
        f"### benchd: {escaped(report.name)}: {OUTCOMES[report.passed]}",
        _outcome(report, checks, min(most, _MOST_IN_OUTCOME)),
    ]
    if report.result:
        blocks += [_figures(report, checks, most), *_quality(report, most)]
        lines = [f"{label.capitalize()}: {words}" for label, words in sustained_lines(report)]
        blocks += _list("How it ran", lines, most)
    if isinstance(report.result, LatencyResult) and report.result.stages:
        rows = ([name, number(times.p50_ms), number(times.p95_ms)] for name, times in report.result.stages)
        blocks.append(table(["Stage", "p50 ms", "p95 ms"], rows))
    if limits := [check for check in checks if check.name != NOT_FINITE]:
        rows = (
            [
                escaped(each.label),
                budget_value(each),
                f"{each.limit:g}",
                "met" if each.met else f"**{each.outcome}**",
            ]
            for each in limits[:most]
        )
        blocks.append(table(["Budget", "Value", "Limit", ""], rows, len(limits) - most))
    if isinstance(report.result, CompareResult):
        blocks += _list("What differs", [cause.message for cause in report.result.causes], most)
    blocks += _list("Warnings", [warning.message for warning in report.warnings], most)
    about = [
        f"Report {report.id}",
        f"pool {report.pool}",
        *([f"machine {report.machine.name}"] if report.machine else []),
    ]
    about += [f"{key}={value}" for key, value in report.tags.items()]
    return "\n\n".join([*blocks, escaped(", ".join(about), _LONGEST_MESSAGE)]) + "\n"


def _counts(reports: Sequence[Report]) -> str:
    counts = Counter(report.passed for report in reports)
    return ", ".join(f"{counts[passed]:,} {words}" for passed, words in OUTCOMES.items() if counts[passed])


def _worst_reports(reports: Sequence[Report], most_bytes: int) -> str:
    """For more reports than fit even at their shortest."""
    ranked = sorted(
        reports, key=lambda each: max(map(_severity, each.budgets), default=(False, 0)), reverse=True
    )
    ranked.sort(key=lambda each: list(OUTCOMES).index(each.passed))
    sections, room = list[str](), most_bytes - 500  # The rest is for the heading.
    for report in ranked:
        section = _section(report, _ROW_LIMITS[-1])
        if (room := room - len(section.encode()) - 1) < 0:
            break
        sections.append(section)
    left_out = ranked[len(sections) :]
    heading = (
        f"## benchd: {len(reports):,} reports: {_counts(reports)}\n\n"
        f"The worst come first. Left out, to fit in a comment: {len(left_out):,} ({_counts(left_out)}).\n"
    )
    return "\n".join([heading, *sections])


def markdown(reports: Sequence[Report], most_bytes: int = MOST_BYTES) -> str:
    for most in _ROW_LIMITS:
        text = "\n".join(_section(report, most) for report in reports)
        if len(text.encode()) <= most_bytes:
            return text
    return _worst_reports(reports, most_bytes)
