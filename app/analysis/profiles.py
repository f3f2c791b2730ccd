"""From timed operators to a whole profile: shares, totals and what is left over."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from app.analysis.findings import findings, overhead
from app.models.operators import OperatorFacts
from benchd.profile import Level, OperatorTime, Profile, Timed, TypeTotal, Unit

_Row = TypeVar("_Row", bound=Timed)


def spread(samples: Iterable[float]) -> dict[str, Any]:
    values = np.fromiter(samples, float)
    return {"mean": float(values.mean()), "min": float(values.min()), "max": float(values.max())}


def _by_type(operators: Sequence[OperatorTime]) -> list[TypeTotal]:
    groups = defaultdict(list)
    for operator in operators:
        groups[operator.type, operator.unit].append(operator.mean)
    totals = [
        TypeTotal(type=kind, count=len(means), mean=sum(means), unit=unit)
        for (kind, unit), means in groups.items()
    ]
    return sorted(totals, key=lambda total: (total.unit, -total.mean))


def completed(profile: Profile, facts: Mapping[int, OperatorFacts] | None = None) -> Profile:
    """Fills in what follows from its `operators`, and leaves those out below `detailed`."""
    sums = {unit: sum(each.mean for each in profile.operators if each.unit == unit) for unit in Unit}

    def shared(rows: Sequence[_Row]) -> list[_Row]:
        return [
            row.model_copy(update={"share": row.mean / sums[row.unit] if sums[row.unit] else 0})
            for row in rows
        ]

    operators, in_time = shared(profile.operators), not sums[Unit.CYCLES]
    fields: dict[str, Any] = {"partitions": shared(profile.partitions), "operators": []}
    if operators and profile.level == Level.DETAILED:
        fields |= {
            "operators": operators,
            "types": shared(_by_type(operators)),
            "findings": findings(operators, fields["partitions"], facts or {}),
        }
        if in_time and profile.inference_us:
            fields["unattributed_us"] = profile.inference_us - sums[Unit.MICROSECONDS]
            fields["findings"] += overhead(profile.inference_us, fields["unattributed_us"])
        if in_time and sums[Unit.MICROSECONDS]:
            fields["tied_share"] = (
                sum(each.mean for each in operators if each.index is not None) / sums[Unit.MICROSECONDS]
            )
    return profile.model_copy(update=fields)
