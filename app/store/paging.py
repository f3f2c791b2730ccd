"""Cursor pages. A cursor is a position, so rows that arrive meanwhile shift nothing."""

import re
from typing import Any

import sqlalchemy as sa

from app.errors import InvalidError
from app.store.database import Database


def position(cursor: str) -> int:
    if not re.fullmatch(r"[0-9]{1,18}", cursor):
        raise InvalidError(
            "invalid_cursor", "cursor: not one that this server gave; pass a page's `next_cursor`"
        )
    return int(cursor)


async def newest_first(
    database: Database, query: sa.Select[Any], key: sa.Column[int], cursor: str | None, limit: int
) -> tuple[list[sa.Row[Any]], str | None]:
    if cursor:
        query = query.where(key < position(cursor))
    rows = await database.rows(query.order_by(key.desc()).limit(limit + 1))
    return rows[:limit], str(rows[limit - 1]._mapping[key]) if len(rows) > limit else None
