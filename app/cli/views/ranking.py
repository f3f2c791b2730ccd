import math
from collections.abc import Sequence

from rich.console import RenderableType
from rich.text import Text

from app.analysis.statistics import mean_latency_ms
from app.cli.outcome import printable
from app.cli.views.parts import facts, table
from app.formats.numbers import number, percent
from benchd import Report, ScenarioJob, ScenarioResult

_SAID_BY_THE_TABLE = {"requests_lost"}


def merit(report: Report) -> tuple[float, ...]:
    """SLOs met, then throughput, then latency. The first two are rounded, so that chance alone does not decide."""
    if not isinstance(result := report.result, ScenarioResult):
        return ()
    throughput = float(f"{result.throughput_requests_per_s:.3g}")
    return round(result.slo_satisfaction or 0, 3), throughput, -(mean_latency_ms(result.models) or 0)


def view(reports: Sequence[Report]) -> list[RenderableType]:
    rows, notes = [], []
    for report in reports:
        assert isinstance(report.job, ScenarioJob)
        scheduler = report.job.schedulers[0]
        if not isinstance(result := report.result, ScenarioResult):
            notes.append(("failed", f"{scheduler}: {report.reason()}"))
            continue
        shares = [model.slo_satisfaction for model in result.models if model.slo_satisfaction is not None]
        lost = sum(model.dropped + model.failed for model in result.models)
        figures = result.throughput_requests_per_s, mean_latency_ms(result.models)
        rows.append(
            [
                scheduler,
                percent(result.slo_satisfaction),
                percent(min(shares, default=None)),
                percent(
                    math.ceil(1000 * lost / max(sum(model.requests for model in result.models), 1)) / 1000
                ),
                *map(number, figures),
            ]
        )
        notes += [
            ("warning", f"{scheduler}: {each.message}" if each.code == "planner_busy" else each.message)
            for each in report.warnings
            if each.code not in _SAID_BY_THE_TABLE
        ]
    return [
        Text.assemble((printable(reports[0].name), "bold"), "  schedulers, simulated"),
        table(["scheduler", "SLOs met", "by the worst model", "lost", "requests/s", "mean ms"], rows),
        facts(dict.fromkeys(notes)),
    ]
