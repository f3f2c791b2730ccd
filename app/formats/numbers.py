"""Figures for people to read."""

import math

from benchd.metrics import Metric


def number(value: float | None) -> str:
    """Four significant digits, and never an exponent."""
    if value is None:
        return "-"
    decimals = max(0, 3 - math.floor(math.log10(abs(value)))) if value else 0
    return f"{value:,.{decimals}f}"


def percent(share: float | None) -> str:
    """Rounded down, so that 100% means every one."""
    return "-" if share is None else f"{int(share * 1000 + 1e-9) / 10:.1f}%"


def in_unit(value: float | None, unit: str) -> str:
    """A metric's value as people read it, in the unit that `heading` names."""
    if unit == "share":
        return percent(value)
    return number(value / 2**20 if value and unit == "bytes" else value)


def heading(metric: Metric, *, with_unit: bool = True) -> str:
    label = metric.label if metric.short_label is None else metric.short_label
    unit = {"bytes": "MiB", "share": ""}.get(metric.unit, metric.unit)
    return f"{label} {unit}".strip() if with_unit else label
