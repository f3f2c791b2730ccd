"""Checks a result against its job's budgets."""

from collections.abc import Sequence
from typing import NamedTuple

from app.analysis.series import headline_series
from benchd import Budgets, CompareResult, ScenarioResult
from benchd.metrics import METRICS
from benchd.reports import BudgetCheck, Result
from benchd.scenario_result import ModelResult

LOWER_LIMITS = {name for name, metric in METRICS.items() if metric.higher_is_better}


class _Figure(NamedTuple):
    value: float | None
    subject: str | None = None
    objection: str | None = None


def check_budgets(budgets: Budgets, result: Result | None) -> list[BudgetCheck]:
    """A budget whose figure is absent, as in a job that failed, is not met."""
    return [
        BudgetCheck(
            name=name,
            limit=limit,
            value=value,
            met=_is_met(name, limit, value) and not objection,
            subject=subject,
            cause=objection if _is_met(name, limit, value) else None,
        )
        for name, limit in budgets.limits().items()
        for value, subject, objection in _figures(result, name, budgets)
    ]


def has_passed(result: Result | None, checks: Sequence[BudgetCheck]) -> bool | None:
    if result is None or not all(check.met for check in checks):
        return False
    return result.verdict.passes if isinstance(result, CompareResult) else True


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
    return [_Figure(each.figure(name), each.label) for each in series]


def _losses(model: ModelResult, budgets: Budgets) -> str | None:
    """Dropping the slow requests improves every latency, so that alone must not open a gate."""
    lost = model.requests - model.completed
    if not lost or (model.slo_us and budgets.slo_satisfaction is not None):
        return None
    return (
        f"it leaves out {lost:,} lost requests; to allow some, add an SLO and a budget on `slo_satisfaction`"
    )


def _is_met(name: str, limit: float, value: float | None) -> bool:
    return value is not None and (value >= limit if name in LOWER_LIMITS else value <= limit)
