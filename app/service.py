"""The service's parts, wired together. Nothing here knows HTTP."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from app.errors import SetupError
from app.executor.children import Children
from app.executor.dispatcher import Dispatcher
from app.executor.inspector import Inspector
from app.executor.prober import Prober
from app.executor.remote import RemoteProber
from app.host.lock import MachineLock
from app.intake.jobs import Intake
from app.intake.uploads import Uploads
from app.lab import require_temporal
from app.settings import Settings
from app.store import Store, open_store
from app.targets.remote.address import Attached
from benchd.jobs import LOCAL_POOL

if TYPE_CHECKING:
    from app.lab.reconciler import WorkflowReconciler


@dataclass(frozen=True)
class Service:
    settings: Settings
    store: Store
    uploads: Uploads
    intake: Intake
    dispatcher: Dispatcher
    prober: Prober
    reconciler: "WorkflowReconciler | None"
    """None without a lab."""


@contextlib.asynccontextmanager
async def open_service(
    settings: Settings,
    *,
    private: bool = False,
    remote: Attached | None = None,
    children: Children | None = None,
) -> AsyncIterator[Service]:
    """A private service runs only the jobs that are submitted to it: with `remote`, on that phone or board.

    A caller that has started `children` early also closes them.
    """
    async with contextlib.AsyncExitStack() as stack:
        # The fork server comes first, so that it loads its imports while the database opens.
        children = children or stack.enter_context(contextlib.closing(Children(settings)))
        store = await stack.enter_async_context(open_store(settings, private=private, serves=not private))
        if settings.run_jobs and not remote:
            await _own_local_pool(settings, store)
        await store.expiry.run()
        inspector = Inspector(children, settings.inspection_timeout_s)
        uploads = Uploads(store, inspector)
        prober = (
            await _attach(settings, store, children, remote)
            if remote
            else Prober(settings, children, LOCAL_POOL, eager=not private, record=store.machines.record_local)
        )
        reconciler = None
        if settings.temporal_address and not private:
            require_temporal()
            from app.lab.reconciler import WorkflowReconciler

            reconciler = WorkflowReconciler(settings, store, settings.temporal_address)
            stack.push_async_callback(reconciler.aclose)
        intake = Intake(settings, store, uploads, inspector, prober, reconciler)
        dispatcher = Dispatcher(settings, store, children, prober)
        stack.push_async_callback(dispatcher.stop, drain_s=0)
        yield Service(settings, store, uploads, intake, dispatcher, prober, reconciler)


async def _attach(settings: Settings, store: Store, children: Children, remote: Attached) -> Prober:
    named = settings.model_copy(update={"machine_name": remote.address.name})
    prober = RemoteProber(named, children, remote.address.pool, remote.address, eager=False)
    if not (remote.only_simulates and prober.recall()):
        async with MachineLock(prober.lock_file).hold(give_up=asyncio.Event()):
            await prober.machine()
    await store.pools.add(prober.pool)
    return prober


async def _own_local_pool(settings: Settings, store: Store) -> None:
    """A file lock cannot keep two hosts apart. A SQLite file is on one host, whatever its name is today."""
    host = await store.pools.adopt_local(settings.machine_name, take_over=store.database.is_sqlite)
    if host != settings.machine_name:
        raise SetupError(
            "pool_taken",
            f"the pool `local` of this database belongs to the host {host!r}, not {settings.machine_name!r};"
            " run `benchd db adopt` to move it here, or set BENCHD_RUN_JOBS=false to serve only the API",
        )
