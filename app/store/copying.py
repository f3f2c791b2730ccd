"""Copies a database into an empty one, of either kind."""

from pathlib import Path

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from app.errors import SetupError
from app.store import Store
from app.store.database import Database
from app.store.ownership import Identity
from app.store.schema import open_database
from app.store.tables import identity, machines, metadata, pools

_TABLES = [table for table in metadata.sorted_tables if table is not identity]
_FILLED_AT_START = machines, pools
_ROWS_AT_A_TIME = 50
"""A row can take megabytes."""


async def copy_database(store: Store, url: sa.URL, data_dir: Path) -> dict[str, int]:
    """Copies everything or nothing, and hands the files to the copy. Returns the number of rows in each table."""
    if store.files.has_other_users():
        raise SetupError(
            "store_in_use",
            f"a benchd server or command is using {data_dir}, and the copy would miss what it writes later;"
            " stop it first",
        )
    if url.get_backend_name() == "sqlite" and url.database in (None, "", ":memory:"):
        raise SetupError("invalid_setting", "URL: it names no file; write it as sqlite:///FILE")
    target = await open_database(url, data_dir)
    try:
        copy = await Identity.of(target, data_dir)
        if copy.key == store.files.database.key:
            raise _not_empty(target, "is the same database as the source")
        async with store.database.write(unlimited=True) as old, target.write(unlimited=True) as new:
            for connection in (old, new):
                await _stop_other_writers(connection)
            await _clear(new, target)
            counts = {table.name: await _copy_table(table, old, new) for table in _TABLES}
        store.files.hand_over(copy)
    finally:
        await target.close()
    return counts


def _not_empty(target: Database, cause: str) -> SetupError:
    return SetupError("database_not_empty", f"{target.address} {cause}; copy into a new, empty database")


async def _stop_other_writers(connection: AsyncConnection) -> None:
    """On SQLite the transaction has done that already."""
    if connection.dialect.name == "postgresql":
        names = ", ".join(table.name for table in _TABLES)
        await connection.exec_driver_sql(f"LOCK TABLE {names} IN SHARE MODE")


async def _clear(connection: AsyncConnection, target: Database) -> None:
    for table in _TABLES:
        has_rows = sa.select(sa.exists().select_from(table))
        if table not in _FILLED_AT_START and await connection.scalar(has_rows):
            raise _not_empty(target, f"has rows in its table `{table.name}`")
    for table in _FILLED_AT_START:
        await connection.execute(table.delete())


async def _copy_table(table: sa.Table, old: AsyncConnection, new: AsyncConnection) -> int:
    count = 0
    try:
        async with old.stream(table.select(), execution_options={"yield_per": _ROWS_AT_A_TIME}) as rows:
            async for batch in rows.mappings().partitions():
                await new.execute(table.insert(), [dict(row) for row in batch])
                count += len(batch)
    except sa.exc.DBAPIError as error:
        message = f"the table `{table.name}` cannot be copied ({error.orig}); nothing has been changed"
        raise SetupError("copy_failed", message) from error
    if "seq" in table.c and new.dialect.name == "postgresql":  # Else the next row would be given number 1.
        counter = sa.func.pg_get_serial_sequence(table.name, "seq")
        await new.execute(sa.select(sa.func.setval(counter, sa.func.max(table.c.seq))))
    return count
