"""The database and the file store."""

import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass

from app.settings import Settings
from app.store.catalog import Catalog
from app.store.changes import Changes
from app.store.costs import Costs
from app.store.database import Database
from app.store.files import FileStore
from app.store.machines import Machines
from app.store.pools import Pools
from app.store.queue import Queue
from app.store.reports import Reports
from app.store.schema import open_database
from app.store.tickets import Tickets
from app.store.tokens import Tokens


@dataclass(frozen=True)
class Store:
    database: Database
    files: FileStore
    changes: Changes
    catalog: Catalog
    queue: Queue
    reports: Reports
    pools: Pools
    tokens: Tokens
    costs: Costs
    machines: Machines
    tickets: Tickets


@contextlib.asynccontextmanager
async def open_store(settings: Settings, *, private: bool = False) -> AsyncIterator[Store]:
    """A private store's queue holds only the jobs that it adds."""
    database, changes = await open_database(settings), Changes()
    try:
        with contextlib.closing(FileStore(settings.data_dir)) as files:
            queue = Queue(database, changes, files, private)
            reports = Reports(database, changes)
            yield Store(
                database,
                files,
                changes,
                Catalog(database),
                queue,
                reports,
                Pools(database),
                Tokens(database),
                Costs(database),
                Machines(database, changes, settings.heartbeat_s),
                Tickets(database, changes, settings.max_attempts),
            )
    finally:
        await database.close()
