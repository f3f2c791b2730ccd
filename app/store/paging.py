"""Cursor pages. A cursor is a position, so rows that arrive meanwhile shift nothing."""

import re
from typing import Any

import sqlalchemy as sa

from app.errors import InvalidError

NO_BOUND = 2**62


def position(cursor: str) -> int:
    if not re.fullmatch(r"[0-9]{1,18}", cursor):
        raise InvalidError(
            "invalid_cursor", "cursor: not one that this server gave; pass a page's `next_cursor`"
        )
    return int(cursor)


def before(cursor: str | None) -> int:
    return position(cursor) if cursor else NO_BOUND


def paged(rows: list[sa.Row[Any]], key: sa.Column[int], limit: int) -> tuple[list[sa.Row[Any]], str | None]:
    """From one row more than the limit, newest first."""
    return rows[:limit], str(rows[limit - 1]._mapping[key]) if len(rows) > limit else None
