"""Which runs of a sweep are fit, which is the best, and which no other beats."""

import operator
from collections.abc import Iterable, Iterator, Sequence

from app.analysis.budgets import check_budgets
from benchd import Budgets, LatencyResult, Notice, SweepResult
from benchd.quality import NOT_FINITE
from benchd.sweep import SweepRun

_CLOSE = 0.05
"""Two runs of one model, one after the other, differ by about this much on a shared machine."""
_SAME_QUALITY = 0.001
_ABOUT_OUTPUTS = {"outputs_differ", "outputs_not_compared", NOT_FINITE, "empty_tensor"}


def ranked(runs: Sequence[SweepRun], budgets: Budgets) -> tuple[SweepResult, list[Notice]]:
    """At least one run has a result. Where noise could decide between the fastest, their quality decides."""
    results = {at: run.result for at, run in enumerate(runs) if run.result}
    some_are_finite = any(each.quality and each.quality.finite for each in results.values())
    unfit = {at: _why_unfit(result, budgets, some_are_finite) for at, result in results.items()}
    fit = {at: result for at, result in results.items() if not unfit[at]}
    speeds = {at: _speed(result) for at, result in (fit or results).items()}
    qualities = _qualities(fit or results)

    fastest_first = sorted(speeds, key=lambda at: -speeds[at])
    close = [at for at in fastest_first if speeds[at] > (1 - _CLOSE) * speeds[fastest_first[0]]]
    best_quality = max(qualities[at] for at in close)
    equals = [at for at in close if qualities[at] >= best_quality - _SAME_QUALITY]

    merits = {
        at: (speeds[at], -(result.model_bytes or 0), -(result.peak_rss_bytes or 0), qualities[at])
        for at, result in fit.items()
    }
    unbeaten = {at for at in fit if not _is_beaten(merits[at], merits.values())}
    marked = [
        run.model_copy(update={"unfit": unfit.get(at), "pareto": at in unbeaten})
        for at, run in enumerate(runs)
    ]
    result = SweepResult(runs=marked, best=equals[0], has_best=bool(fit))
    return result, list(_warnings(result, close, equals))


def _speed(result: LatencyResult) -> float:
    return result.items_per_iteration / max(result.typical_ms, 1e-9)


def _why_unfit(result: LatencyResult, budgets: Budgets, some_are_finite: bool) -> str | None:
    if missed := [check.in_words() for check in check_budgets(budgets, result) if not check.met]:
        return "; ".join(missed)
    if result.quality and not result.quality.finite and some_are_finite:
        return "its outputs hold NaN or infinity"
    return None


def _qualities(results: dict[int, LatencyResult]) -> dict[int, float]:
    """The accuracy, or without one the cosine. A run that lacks the figure counts as the worst."""
    has_accuracy = any(each.quality and each.quality.accuracy is not None for each in results.values())
    name = "accuracy" if has_accuracy else "cosine"
    figures = {at: getattr(each.quality, name, None) for at, each in results.items()}
    return {at: -1 if figure is None else figure for at, figure in figures.items()}


def _is_beaten(own: tuple[float, ...], others: Iterable[tuple[float, ...]]) -> bool:
    return any(other != own and all(map(operator.ge, other, own)) for other in others)


def _warnings(result: SweepResult, close: Sequence[int], equals: Sequence[int]) -> Iterator[Notice]:
    runs, best = result.runs, result.runs[result.best]
    for run in runs:
        if run.result and run.result.quality and run.result.quality.broken:
            message = next(each.message for each in run.warnings if each.code == NOT_FINITE)
            yield Notice(code=NOT_FINITE, message=f"{run.label}: {message}")
    if not result.has_best:
        yield Notice(code="no_best", message=f"no run is fit to be the best; with {best.label}, {best.unfit}")
        return
    if len(equals) > 1:
        message = (
            f"{runs[equals[1]].label} is within {_CLOSE:.0%} of the best, as noise can be; take them as equal"
        )
        yield Notice(code="close_call", message=message)
    if close[0] != result.best:
        message = (
            f"{runs[close[0]].label} was up to {_CLOSE:.0%} faster than the best, but its outputs are worse"
        )
        yield Notice(code="best_by_quality", message=message)
    for each in best.warnings:
        if each.code in _ABOUT_OUTPUTS:
            yield Notice(code=each.code, message=f"the best, {best.label}: {each.message}")
