"""Figures for people to read."""

import math


def number(value: float | None) -> str:
    """Four significant digits, and never an exponent."""
    if value is None:
        return "-"
    decimals = max(0, 3 - math.floor(math.log10(abs(value)))) if value else 0
    return f"{value:,.{decimals}f}"
