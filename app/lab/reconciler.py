"""A server's link to Temporal: it runs the workflows, and keeps one going for each unfinished job."""

import asyncio
import contextlib
import logging
import time
from datetime import timedelta

from temporalio import activity
from temporalio.client import Client
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.service import RPCError, RPCStatusCode
from temporalio.worker import Worker

from app.errors import UnavailableError
from app.lab.temporal import ISSUE, SERVICE_QUEUE, WORKFLOW, Turn, connect, run_worker
from app.lab.workflow import Delivery, JobWorkflow
from app.settings import Settings
from app.store import Store
from app.store.changes import POLL_S, QUEUE

logger = logging.getLogger(__name__)
NO_TEMPORAL = "waiting for Temporal, which the server cannot reach"
_CALL = timedelta(seconds=3)
_RECOUNT_S = 30
_BETWEEN_PASSES_S = 0.05


class WorkflowReconciler:
    """A job's row and its workflow are not written together, so it keeps comparing the two."""

    def __init__(self, settings: Settings, store: Store, address: str) -> None:
        self._settings, self._store, self._address = settings, store, address
        self.hold_up: str | None = None
        """Why no job can start."""
        self._going: set[str] = set()
        self._task = asyncio.create_task(self._run(), name="reconciler")

    async def aclose(self) -> None:
        self._task.cancel()
        await asyncio.wait([self._task])

    async def _run(self) -> None:
        while True:
            try:
                client = await connect(self._settings, self._address, self._settings.temporal_namespace)
                async with run_worker(self._worker(client)) as worker:
                    await self._reconcile(client, worker)
            except Exception as error:
                if not self.hold_up:
                    expected = isinstance(error, UnavailableError | RPCError)
                    logger.warning("the lab's jobs wait: %s", error, exc_info=not expected)
                self.hold_up = NO_TEMPORAL
            with contextlib.suppress(UnavailableError):
                await self._store.machines.explain_waits(cause=self.hold_up)
            await asyncio.sleep(POLL_S)

    def _worker(self, client: Client) -> Worker:
        # With no workflow cached, none waits for a server that has died.
        return Worker(
            client,
            task_queue=SERVICE_QUEUE,
            workflows=[JobWorkflow],
            activities=[self._issue],
            max_cached_workflows=0,
        )

    @activity.defn(name=ISSUE)
    async def _issue(self, turn: Turn) -> bool:
        try:
            return await asyncio.shield(self._store.tickets.issue(turn.job_id, turn.ticket))
        except UnavailableError as error:
            raise ApplicationError(error.message, category=ApplicationErrorCategory.BENIGN) from None

    async def _reconcile(self, client: Client, worker: asyncio.Task[None]) -> None:
        counted_at = -float("inf")
        with self._store.changes.watch(QUEUE) as changed:
            while not worker.done():
                if time.monotonic() - counted_at > _RECOUNT_S:
                    query = f"WorkflowType = '{WORKFLOW}' AND ExecutionStatus = 'Running'"
                    self._going = {each.id async for each in client.list_workflows(query, rpc_timeout=_CALL)}
                    counted_at = time.monotonic()
                await client.service_client.check_health(timeout=_CALL)
                if self.hold_up:
                    logger.info("Temporal answers again")
                self.hold_up = None
                with contextlib.suppress(UnavailableError):
                    await self._align(client)
                    await self._store.machines.explain_waits()
                await asyncio.sleep(_BETWEEN_PASSES_S)
                await changed()
        worker.result()

    async def _align(self, client: Client) -> None:
        wanted = await self._store.tickets.unfinished()
        for job in (each for each in wanted if each.id not in self._going):
            await client.start_workflow(
                JobWorkflow.run,
                Delivery(job.pool, job.priority, self._settings.heartbeat_s),
                id=job.id,
                task_queue=SERVICE_QUEUE,
                id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
                rpc_timeout=_CALL,
            )
            self._going.add(job.id)
        for job_id in self._going - {job.id for job in wanted}:
            if not await self._store.tickets.has_succeeded(job_id):  # That workflow ends by itself.
                try:
                    await client.get_workflow_handle(job_id).cancel(rpc_timeout=_CALL)
                except RPCError as error:
                    if error.status != RPCStatusCode.NOT_FOUND:
                        raise
            self._going.discard(job_id)
