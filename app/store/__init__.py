"""The database and the file store."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator

from app.settings import Settings
from app.store.catalog import Catalog
from app.store.costs import Costs
from app.store.database import Database, database_url
from app.store.expiry import Expiry
from app.store.files import FileStore
from app.store.machines import Machines
from app.store.ownership import Identity
from app.store.pools import Pools
from app.store.queue import Queue
from app.store.removal import Removal
from app.store.reports import Reports
from app.store.schema import open_database
from app.store.suites import Suites
from app.store.tickets import Tickets
from app.store.tokens import Tokens

logger = logging.getLogger(__name__)


class Store:
    def __init__(self, settings: Settings, database: Database, files: FileStore, *, private: bool) -> None:
        self.database, self.files, self.changes = database, files, database.changes
        self.catalog = Catalog(database)
        self.queue = Queue(database, files, private)
        self.expiry = Expiry(database, files)
        self.reports = Reports(database)
        self.removal = Removal(database)
        self.suites = Suites(database, self.queue, self.reports)
        self.pools = Pools(database)
        self.tokens = Tokens(database)
        self.costs = Costs(database)
        self.machines = Machines(database, settings.heartbeat_s)
        self.tickets = Tickets(database, settings.max_attempts)


async def _own_or_protect(files: FileStore, catalog: Catalog, *, take_over: bool, protect: bool) -> None:
    """Makes this database the files' owner if it may be. Otherwise `protect` keeps its files from pruning."""
    former, recorded = files.ownership.owner(), await catalog.upload_times()
    await asyncio.to_thread(files.decide_owner, recorded, take_over=take_over)
    if protect and not files.is_own:
        await asyncio.to_thread(files.protect, recorded)
        logger.warning(
            "reports go to %s, but the data directory is also used by another database;"
            " set BENCHD_DATABASE_URL if that one was meant",
            files.database.address,
        )
    elif former and files.is_own:
        logger.warning(
            "the data directory was used with another database, %s; its files are kept, but its jobs are not"
            " served (`benchd db copy` moves them)",
            former.address,
        )


@contextlib.asynccontextmanager
async def open_store(
    settings: Settings, *, private: bool = False, serves: bool = False
) -> AsyncIterator[Store]:
    """A private store's queue holds only the jobs that it adds. One that `serves` takes over the files."""
    database = await open_database(database_url(settings), settings.data_dir)
    try:
        identity = await Identity.of(database, settings.data_dir)
        with contextlib.closing(FileStore(settings.data_dir, identity)) as files:
            store = Store(settings, database, files, private=private)
            if not files.is_own:
                # A second server without BENCHD_DATABASE_URL probably lacks it by mistake, so it does not take over.
                take_over = serves and bool(settings.database_url or not files.has_other_users())
                await _own_or_protect(files, store.catalog, take_over=take_over, protect=private or serves)
            yield store
    finally:
        await database.close()
