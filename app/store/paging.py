"""Cursor pages. A cursor is a position, so rows that arrive meanwhile shift nothing."""

import bisect
import itertools
import re
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from app.errors import InvalidError

NO_BOUND = 2**62
PAGE_BYTES = 4 * 2**20


def position(cursor: str) -> int:
    if not re.fullmatch(r"[0-9]{1,18}", cursor):
        raise InvalidError(
            "invalid_cursor", "cursor: not one that this server gave; pass a page's `next_cursor`"
        )
    return int(cursor)


def before(cursor: str | None) -> int:
    return position(cursor) if cursor else NO_BOUND


def stored_bytes(*documents: sa.ColumnElement[Any]) -> sa.ColumnElement[int]:
    lengths = (sa.func.coalesce(sa.func.length(sa.cast(each, sa.Text)), 0) for each in documents)
    return sum(lengths, sa.literal(0)).label("size_bytes")


def fitting(sizes: Sequence[sa.Row[Any]], limit: int, most_bytes: int) -> tuple[list[int], str | None]:
    """The keys of one page, and the next cursor. A page holds at least one item, however large.

    `sizes` has the key and the bytes of one row more than the limit, newest first.
    """
    totals = list(itertools.accumulate(row.size_bytes for row in sizes[:limit]))
    keys = [row[0] for row in sizes[: max(bisect.bisect_right(totals, most_bytes), 1)]]
    return keys, str(keys[-1]) if len(keys) < len(sizes) else None
