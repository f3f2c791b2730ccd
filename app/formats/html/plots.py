"""Small SVG plots of a report's stored figures. Places are percentages, so text keeps its size on a phone."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from app.formats.html.markup import TONES, text
from app.formats.numbers import number
from app.formats.sections import series_name, shown_series
from benchd import CompareResult, Report
from benchd.metrics import METRICS

_MOST_BARS, _MOST_DOTS = 16, 100
_ROW_HEIGHT = 32
_OF_ONE_RUN = "min_ms", "p50_ms", "p95_ms", "p99_ms", "max_ms"


class _Bar(NamedTuple):
    label: str
    time_ms: float
    p95_ms: float | None = None


def plot(report: Report, most: int) -> str:
    """Empty if there is nothing to draw."""
    if isinstance(result := report.result, CompareResult) and (result.baseline or result.same_file):
        return _change(result, min(most, _MOST_DOTS))
    series = [each for _, each in shown_series(report, most) if each.figure("mean_ms")]
    if len(series) == 1:
        bars = [_Bar(METRICS[name].label, series[0].figure(name)) for name in _OF_ONE_RUN]
        caption = f"The times of {series_name(report, series[0])}."
        return _bars([each for each in bars if each.time_ms], caption)
    typical = "p50" if all(each.figure("p50_ms") for each in series) else "mean"
    bars = [
        _Bar(series_name(report, each), each.figure(f"{typical}_ms"), each.figure("p95_ms"))
        for each in series
    ]
    caption = f"Each bar is the {typical}."
    if any(each.p95_ms for each in bars):
        caption += " Its line ends at p95."
    if len(bars) > _MOST_BARS:
        caption += f" These are the first {_MOST_BARS} of the table."
    return _bars(bars[:_MOST_BARS], caption)


def _figure(shapes: Iterable[str], height: int, caption: str) -> str:
    return (
        f'<figure><svg role="img" aria-label="{text(caption)}" width="100%" height="{height}">{"".join(shapes)}</svg>'
        f"<figcaption>{text(caption)}</figcaption></figure>"
    )


def _rectangle(style: str, left_pct: float, right_pct: float, top: int, height: int) -> str:
    across = f'x="{left_pct:.2f}%" width="{right_pct - left_pct:.2f}%"'
    return f'<rect class="{style}" {across} y="{top}" height="{height}"/>'


def _bars(bars: Sequence[_Bar], caption: str) -> str:
    if len(bars) < 2:
        return ""
    pct_per_ms, shapes = 100 / max(max(each.time_ms, each.p95_ms or 0) for each in bars), []
    for at, each in enumerate(bars):
        top, end_pct = at * _ROW_HEIGHT, each.time_ms * pct_per_ms
        shapes.append(f'<text y="{top + 13}">{text(each.label, 36)}: {number(each.time_ms)} ms</text>')
        shapes.append(_rectangle("bar", 0, end_pct, top + 18, 10))
        if each.p95_ms:
            ends = f'x1="{end_pct:.2f}%" x2="{each.p95_ms * pct_per_ms:.2f}%"'
            shapes.append(f'<line {ends} y1="{top + 23}" y2="{top + 23}"/>')
    return _figure(shapes, len(bars) * _ROW_HEIGHT, caption)


def _change(result: CompareResult, most_dots: int) -> str:
    if not result.pairs or result.change_pct is None:
        return ""
    pairs, threshold_pct = result.pair_changes_pct[:most_dots], result.threshold_pct
    marks = [0, threshold_pct, result.change_pct, *(result.interval_pct or ()), *pairs]
    low, high = min(marks), max(marks)

    def place(change_pct: float) -> float:
        return 5 + 90 * (change_pct - low) / (high - low)

    shapes = [_rectangle("beyond", place(threshold_pct), 100, 0, 56)]
    for style, change_pct in (("zero", 0), ("limit", threshold_pct)):
        ends = f'x1="{place(change_pct):.2f}%" x2="{place(change_pct):.2f}%"'
        shapes.append(f'<line class="{style}" {ends} y1="0" y2="56"/>')
    if result.interval_pct:
        tone = TONES[False if result.candidate.is_broken else result.verdict.passes]
        left_pct, right_pct = map(place, result.interval_pct)
        shapes.append(_rectangle(f"bar {tone}", left_pct, right_pct, 13, 10))
    shapes.append(f'<circle cx="{place(result.change_pct):.2f}%" cy="18" r="4"/>')
    shapes += (f'<circle class="dot" cx="{place(each):.2f}%" cy="42" r="3"/>' for each in pairs)
    shapes.append(
        f'<text x="5%" y="72">{low:+.1f}%</text><text x="95%" y="72" text-anchor="end">{high:+.1f}%</text>'
    )
    dots = "each pair" if len(pairs) == result.pairs else f"the first {len(pairs)} of {result.pairs:,} pairs"
    caption = (
        f"The change in time{' and its interval' if result.interval_pct else ''}, above {dots}."
        f" The solid line is no change, and the dashed line is the threshold of {threshold_pct:g}%."
    )
    return _figure(shapes, 78, caption)
