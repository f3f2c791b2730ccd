"""Connections and transactions that work the same on SQLite and PostgreSQL."""

import asyncio
import contextlib
import logging
import weakref
from collections.abc import AsyncIterator, Mapping
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine, create_async_engine

from app.errors import SetupError, UnavailableError
from app.host.permissions import not_writable
from app.settings import Settings
from app.store.changes import Changes
from app.store.watchdog import Watchdog

_DRIVERS = {
    "postgres": "postgresql+asyncpg",
    "postgresql": "postgresql+asyncpg",
    "sqlite": "sqlite+aiosqlite",
}
DEFAULT_FILE = "benchd.db"
_SQLITE_BUSY_S = 30
_CLOSE_TIMEOUT_S = 1
_FULL = {"SQLITE_FULL", "53100"}
_DAMAGED = {"SQLITE_CORRUPT", "SQLITE_CORRUPT_INDEX", "SQLITE_NOTADB", "XX001", "XX002"}
logger = logging.getLogger(__name__)


def database_url(settings: Settings) -> sa.URL:
    if settings.database_url is None:
        return sa.URL.create(_DRIVERS["sqlite"], database=str(settings.data_dir / DEFAULT_FILE))
    return parse_url(settings.database_url.get_secret_value(), "BENCHD_DATABASE_URL")


def parse_url(text: str, origin: str) -> sa.URL:
    try:
        url = sa.make_url(text)
        url = url.set(drivername=_DRIVERS[url.get_backend_name()])
    except (sa.exc.ArgumentError, KeyError, ValueError):
        raise SetupError(
            "invalid_setting",
            f"{origin} must read postgresql://user:password@host/database or sqlite:///FILE",
        ) from None
    # libpq's `sslmode`, which hosted databases put in their URLs, is `ssl` to asyncpg.
    return url.set(query={"ssl" if key == "sslmode" else key: value for key, value in url.query.items()})


def _configure_sqlite(connection: Any, record: object) -> None:
    connection.isolation_level = None  # `Database.write` begins transactions itself.
    cursor = connection.cursor()
    for pragma in ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON"):
        cursor.execute(f"PRAGMA {pragma}")
    cursor.close()


class Database:
    def __init__(self, url: sa.URL) -> None:
        self.url = url
        self.address = sa.URL.create(
            url.get_backend_name(), url.username, None, url.host, url.port, url.database
        ).render_as_string()
        """For messages. It holds no password."""
        self.is_sqlite = url.get_backend_name() == "sqlite"
        self.changes = Changes(self.rows)
        self._writer: contextlib.AbstractAsyncContextManager[None]
        self._watchdog: Watchdog | None = None
        if self.is_sqlite:
            self._engine = create_async_engine(url, connect_args={"timeout": _SQLITE_BUSY_S})
            sa.event.listen(self._engine.sync_engine, "connect", _configure_sqlite)
            # SQLite's own way to wait for the one writer is to sleep and try again.
            self._writer = asyncio.Lock()
            self._reader = self._engine
            return
        try:
            self._engine = create_async_engine(url, pool_pre_ping=True, pool_size=15, max_overflow=5)
        except ModuleNotFoundError:
            raise SetupError(
                "missing_extra", "PostgreSQL needs the `postgres` extra: pip install '.[postgres]'"
            ) from None
        self._writer = contextlib.nullcontext()
        self._reader = self._engine.execution_options(isolation_level="AUTOCOMMIT")  # Saves two round trips.
        self._connections = weakref.WeakSet[Any]()
        sa.event.listen(self._engine.sync_engine, "connect", self._remember, insert=True)
        self._watchdog = Watchdog(self._probe, self._disconnect)

    def _remember(self, connection: Any, record: object) -> None:
        self._connections.add(connection.driver_connection)

    def _disconnect(self) -> None:
        for connection in list(self._connections):
            connection.terminate()

    async def _probe(self) -> None:
        """Connects outside the pool, whose connections may all be waiting."""
        import asyncpg  # type: ignore[import-untyped]

        _, options = self._engine.dialect.create_connect_args(self.url)
        own = "prepared_statement_cache_size"  # SQLAlchemy's option, not the driver's.
        connection = await asyncpg.connect(**{key: value for key, value in options.items() if key != own})
        self._connections.add(connection)
        await connection.close()

    @contextlib.asynccontextmanager
    async def _connected(
        self, engine: AsyncEngine, *, unlimited: bool = False
    ) -> AsyncIterator[AsyncConnection]:
        """A database that is unreachable, busy, full or damaged raises UnavailableError, whatever its driver raised."""
        connected = False
        guard = self._watchdog.guard(unlimited=unlimited) if self._watchdog else contextlib.nullcontext()
        try:
            async with guard, engine.connect() as connection:
                connected = True
                yield connection
        except Exception as error:
            cause = getattr(error, "orig", error)
            codes = {getattr(cause, name, None) for name in ("sqlite_errorname", "sqlstate")}
            if codes & _DAMAGED:
                logger.error("the database is damaged: %s", cause)
                raise UnavailableError(
                    "database_damaged", "the database is damaged; restore it from a backup"
                ) from error
            if codes & _FULL:
                raise UnavailableError("disk_full", "the database's disk is full; free some space") from error
            if "SQLITE_READONLY" in codes or "SQLITE_READONLY_DIRECTORY" in codes:
                raise not_writable(Path(str(self.url.database))) from error
            lost = isinstance(
                error, sa.exc.OperationalError | sa.exc.InterfaceError | ConnectionError | TimeoutError
            )
            if connected and not lost and not getattr(error, "connection_invalidated", False):
                raise
            logger.warning("the database is unavailable: %s", cause)
            raise UnavailableError(
                "database_unavailable", "the database is unavailable; try again shortly"
            ) from error

    async def rows(self, query: sa.Executable, **parameters: object) -> list[sa.Row[Any]]:
        async def fetch() -> list[sa.Row[Any]]:
            async with self._connected(self._reader) as connection:
                return list(await connection.execute(query, parameters))

        # A client that hangs up cancels its request, and a query cancelled midway loses its connection.
        return await asyncio.shield(fetch())

    async def row(self, query: sa.Executable, **parameters: object) -> sa.Row[Any] | None:
        return next(iter(await self.rows(query, **parameters)), None)

    @contextlib.asynccontextmanager
    async def write(self, *, unlimited: bool = False) -> AsyncIterator[AsyncConnection]:
        """One transaction, committed when the block ends without an error. An `unlimited` one may take hours."""
        connecting = self._connected(self._engine, unlimited=unlimited)
        async with self._writer, connecting as connection, connection.begin():
            if self.is_sqlite:
                # A transaction that reads first cannot wait for the write lock later: it fails.
                await connection.exec_driver_sql("BEGIN IMMEDIATE")
            changed = connection.info["changed"] = set[str]()
            yield connection
        self.changes.announce(*changed)

    async def change(self, statement: sa.Executable) -> sa.CursorResult[Any]:
        """A transaction of one statement."""
        async with self.write() as connection:
            return await connection.execute(statement)

    def give_up(self) -> None:
        """For a server that must exit: whatever waits for PostgreSQL fails, now and from now on."""
        if self._watchdog:
            self._watchdog.close()

    async def close(self) -> None:
        self.changes.close()
        closing = asyncio.create_task(self._engine.dispose())
        await asyncio.wait([closing], timeout=_CLOSE_TIMEOUT_S)
        self.give_up()
        await closing


def announce(connection: AsyncConnection, *topics: str) -> None:
    """Wakes those who watch these topics, once the transaction has been committed."""
    connection.info["changed"].update(topics)


def upsert(connection: AsyncConnection, table: sa.Table) -> postgresql.Insert | sqlite.Insert:
    """An INSERT that offers ON CONFLICT."""
    return sqlite.insert(table) if connection.dialect.name == "sqlite" else postgresql.insert(table)


async def put(
    connection: AsyncConnection,
    table: sa.Table,
    key: Mapping[str, Any],
    values: Mapping[str, Any],
    *,
    if_new: Mapping[str, Any] | None = None,
    only_if: sa.ColumnElement[bool] | None = None,
) -> bool:
    """Adds the row of this key, or changes it. Returns False if `only_if` does not hold for the row that is there."""
    insert = upsert(connection, table).values({**(if_new or {}), **key, **values})
    either = insert.on_conflict_do_update(index_elements=list(key), set_=values, where=only_if)
    return bool((await connection.execute(either)).rowcount)
