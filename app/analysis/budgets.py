"""Holds a result against its job's budgets."""

from benchd import Budgets, LatencyResult, ScenarioResult
from benchd.reports import BudgetCheck, Result

LOWER_LIMITS = {"throughput_items_per_s", "throughput_requests_per_s", "slo_satisfaction", "delegated_share"}


def check_budgets(budgets: Budgets, result: Result | None) -> list[BudgetCheck]:
    """A budget whose figure is absent, as in a job that failed, is not met."""
    return [
        BudgetCheck(name=name, limit=limit, value=value, met=_is_met(name, limit, value), subject=subject)
        for name, limit in budgets.limits().items()
        for subject, value in _figures(result, name)
    ]


def _figures(result: Result | None, name: str) -> list[tuple[str | None, float | None]]:
    if isinstance(result, ScenarioResult) and name != "throughput_requests_per_s":
        return [
            (model.graph, getattr(model.latency, name, getattr(model, name, None))) for model in result.models
        ]
    if isinstance(result, LatencyResult) and name == "delegated_share":
        return [(None, result.delegation.share if result.delegation else None)]
    return [(None, getattr(result, name, None))]


def _is_met(name: str, limit: float, value: float | None) -> bool:
    return value is not None and (value >= limit if name in LOWER_LIMITS else value <= limit)
