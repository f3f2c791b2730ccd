"""Holds a result against its job's budgets."""

from benchd import Budgets
from benchd.reports import BudgetCheck, Result

LOWER_LIMITS = {"throughput_items_per_s", "throughput_requests_per_s", "slo_satisfaction", "delegated_share"}


def check_budgets(budgets: Budgets, result: Result | None) -> list[BudgetCheck]:
    """A budget whose figure is absent, as in a job that failed, is not met."""
    return [_check(name, limit, _figure(result, name)) for name, limit in budgets.limits().items()]


def _figure(result: Result | None, name: str) -> float | None:
    if result and name == "delegated_share":
        return result.delegation.share if result.delegation else None
    return getattr(result, name, None)


def _check(name: str, limit: float, value: float | None) -> BudgetCheck:
    met = value is not None and (value >= limit if name in LOWER_LIMITS else value <= limit)
    return BudgetCheck(name=name, limit=limit, value=value, met=met)
