import pytest

from app.analysis.budgets import check_budgets
from benchd import Budgets, LatencyResult

RESULT = LatencyResult.model_construct(
    software=False, p50_ms=2.0, throughput_items_per_s=500.0, delegation=None
)


@pytest.mark.parametrize(
    ("name", "limit", "met"),
    [
        ("p50_ms", 2, True),
        ("p50_ms", 1.999, False),
        ("throughput_items_per_s", 500, True),
        ("throughput_items_per_s", 501, False),
        ("delegated_share", 0, False),
        ("slo_satisfaction", 0, False),
    ],
)
def test_a_budget_is_met_up_to_its_limit_and_never_by_an_absent_figure(name, limit, met):
    assert [check.met for check in check_budgets(Budgets(**{name: limit}), RESULT)] == [met]
