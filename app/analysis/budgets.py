"""Checks a result against its job's budgets."""

from collections.abc import Sequence
from typing import NamedTuple

from app.analysis.series import Series, headline_series
from app.wording import counted
from benchd import Budgets, CompareResult, ScenarioResult, Verdict
from benchd.metrics import METRICS
from benchd.quality import NEED_A_REFERENCE, NOT_FINITE
from benchd.reports import BudgetCheck, Result
from benchd.scenario_result import ModelResult

LOWER_LIMITS = {name for name, metric in METRICS.items() if metric.higher_is_better}


class _Figure(NamedTuple):
    value: float | None
    subject: str | None = None
    cause: str | None = None
    is_perfect: bool = False
    """Identical outputs have no noise, and so no ratio of signal to noise. They meet any limit on it."""

    def meets(self, name: str, limit: float) -> bool:
        if self.value is None:
            return self.is_perfect
        return self.value >= limit if name in LOWER_LIMITS else self.value <= limit


def check_budgets(budgets: Budgets, result: Result | None) -> list[BudgetCheck]:
    """A budget whose figure is absent, as in a job that failed, is not met. Broken outputs miss one of their own."""
    broken = [
        BudgetCheck(
            name=NOT_FINITE,
            limit=0,
            value=sum(output.broken for output in quality.outputs),
            met=False,
            subject=each.label,
        )
        for each in headline_series(result)
        if (quality := each.figure("quality")) and quality.broken
    ]
    return broken + [
        BudgetCheck(
            name=name,
            limit=limit,
            value=figure.value,
            met=figure.meets(name, limit) and not figure.cause,
            subject=figure.subject,
            cause=figure.cause if figure.meets(name, limit) else None,
        )
        for name, limit in budgets.limits().items()
        if not (name in NEED_A_REFERENCE and _awaits_its_baseline(result))
        for figure in _figures(result, name, budgets)
    ]


def _awaits_its_baseline(result: Result | None) -> bool:
    """The first run of a gate has nothing to compare with. If it failed for that, there would never be a baseline."""
    return (
        isinstance(result, CompareResult)
        and (result.verdict == Verdict.NO_BASELINE or result.same_file)
        and bool(result.candidate.quality and not result.candidate.quality.reference)
    )


def has_passed(result: Result | None, checks: Sequence[BudgetCheck]) -> bool | None:
    if result is None or not all(check.met or check.inconclusive for check in checks):
        return False
    passes = result.verdict.passes if isinstance(result, CompareResult) else True
    return None if passes and any(check.inconclusive for check in checks) else passes


def _figures(result: Result | None, name: str, budgets: Budgets) -> list[_Figure]:
    series = headline_series(result)
    if isinstance(result, ScenarioResult):
        if name == "throughput_requests_per_s":
            return [_Figure(result.throughput_requests_per_s)]
        if name != "slo_satisfaction":
            return [
                _Figure(each.figure(name), each.label, _losses(model, budgets))
                for each, model in zip(series, result.models, strict=True)
            ]
        series = [each for each in series if each.figure("slo_us")] or series
    return [
        _Figure(each.figure(name), each.label, is_perfect=name == "snr_db" and _is_identical(each))
        for each in series
    ]


def _is_identical(series: Series) -> bool:
    return bool((quality := series.figure("quality")) and quality.identical)


def _losses(model: ModelResult, budgets: Budgets) -> str | None:
    """Dropping the slow requests improves every latency, so that alone must not open a gate."""
    lost = model.requests - model.completed
    if not lost or (model.slo_us and budgets.slo_satisfaction is not None):
        return None
    left_out = counted(lost, "lost request")
    return f"it leaves out {left_out}; to allow some, add an SLO and a budget on `slo_satisfaction`"
