"""Lists and counts, as messages give them."""

from collections import Counter
from collections.abc import Sequence

_MOST_NAMED = 3


def listing(items: Sequence[str]) -> str:
    more = f" and {len(items) - _MOST_NAMED} more" if len(items) > _MOST_NAMED else ""
    return ", ".join(items[:_MOST_NAMED]) + more


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + "s" * (count != 1)


def told_apart(names: Sequence[str]) -> list[str]:
    """A name that stands twice gets its position."""
    counts = Counter(names)
    return [f"{name} #{at}" if counts[name] > 1 else name for at, name in enumerate(names)]
