"""From a request to a queued job. Nothing is stored unless the whole request is good."""

import asyncio
import hashlib
import json
import pkgutil
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast

from app.errors import InvalidError, NotFoundError
from app.executor.inspector import Inspector
from app.executor.prober import Prober
from app.intake import compare, phones
from app.intake.context import Context, Prepared
from app.intake.parts import Part, account_for, match_part, sole_model, with_check_parts
from app.intake.uploads import Source, Uploads
from app.kinds import KINDS
from app.messages import LocalFile
from app.settings import Settings
from app.store import Store
from app.store.queue import Idempotency
from benchd import CompareJob, Job, Notice, parse_job
from benchd.fields import quote, suggest
from benchd.jobs import LOCAL_POOL, Ref
from benchd.parsing import lacks_a_model, overridden

if TYPE_CHECKING:
    from app.lab.reconciler import WorkflowReconciler


async def _prepare(job: Job, context: Context) -> Prepared:
    return cast(Prepared, await pkgutil.resolve_name(KINDS[job.kind].prepare)(job, context))


def _fingerprint(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


class Intake:
    def __init__(
        self,
        settings: Settings,
        store: Store,
        uploads: Uploads,
        inspector: Inspector,
        prober: Prober,
        cpus: frozenset[int],
        reconciler: "WorkflowReconciler | None",
    ) -> None:
        self._settings = settings
        self._store = store
        self._uploads = uploads
        self._inspector = inspector
        self._prober = prober
        self._cpus = cpus
        self._reconciler = reconciler

    async def submit(
        self,
        written: dict[str, Any],
        overrides: dict[str, Any],
        parts: Sequence[Part],
        caller: str,
        idempotency_key: str | None,
    ) -> str:
        """Returns the job's id. Each caller has idempotency keys of its own."""
        document = compare.with_parts(overridden(written, overrides), parts)
        if lacks_a_model(document) and (model := sole_model(parts)):
            document = {**document, "model": model}
        job = parse_job(document := with_check_parts(document, parts))
        idempotency = None
        if idempotency_key:
            sent = [document, sorted((part.field, part.name, part.upload.sha256) for part in parts)]
            idempotency = Idempotency(_fingerprint([caller, idempotency_key]), _fingerprint(sent))
            if earlier := await self._store.queue.replayed(idempotency):
                return earlier

        sources = await self._resolve_all(job.refs(), parts)
        job = job.with_external_data(
            {
                ref: {name: name for name in facts.external_files}
                for ref, source in sources.items()
                if ref.kind == "model" and (facts := source.blob.facts)
            }
        )
        warnings: list[Notice] = []
        if isinstance(job, CompareJob):
            job, warnings = await compare.with_baseline(
                job, sources[job.refs()[0]].blob.name, self._store.reports
            )
        sources |= await self._resolve_all([ref for ref in job.refs() if ref not in sources], parts)
        used = {source.blob.sha256 for source in sources.values()}
        warnings += account_for(
            [part for part in parts if part.upload.sha256 not in used],
            runs_stored_model=any(
                ref.kind == "model" and not source.upload for ref, source in sources.items()
            ),
            has_job=bool(written),
        )
        local = {
            ref: LocalFile(source.blob.name, source.blob.sha256, source.path, source.blob.facts)
            for ref, source in sources.items()
        }
        context = Context(
            local, self._settings, self._store, self._inspector, self._prober, self._cpus, job.pool
        )
        if found_phones := await context.phones(job.pool):
            await asyncio.to_thread(phones.check, job, found_phones, context)
        job, doubts, outcome = await _prepare(job, context)
        hold_up = None if outcome else await self._check_pool(job)
        if not outcome:
            await self._store.queue.require_room(self._settings.max_queued_jobs)
        job = job.pinned({ref: source.blob.sha256 for ref, source in sources.items()})
        # Parsed again, since what is stored must be a job that can be read back.
        job = parse_job(job.model_dump())

        if new := {source.upload: source.blob for source in sources.values() if source.upload}:
            for upload in new:
                await self._store.files.keep(upload)
            await self._store.catalog.record(new.values())
        files = {
            (source.blob.name, source.blob.sha256): source.blob.file_info() for source in sources.values()
        }
        return await self._store.queue.add(
            job, list(files.values()), [*warnings, *doubts], idempotency, outcome, hold_up
        )

    async def _check_pool(self, job: Job) -> str | None:
        """Returns what will hold the job up, if anything."""
        if job.pool == self._prober.pool != LOCAL_POOL:  # The phone of a `benchd run --adb`.
            return None
        usable = await self._store.pools.with_machines()
        if job.pool not in usable:
            known = job.pool in await self._store.pools.names()
            cause = (
                f"{quote(job.pool)} holds only imports or costs, and has no machine"
                if known
                else f"there is no pool {quote(job.pool)}"
            )
            raise InvalidError("unknown_pool", f"pool: {cause}; {suggest(job.pool, usable)}")
        if job.pool == LOCAL_POOL:
            return await self._store.machines.hold_up(job.pool)
        if not self._reconciler:
            raise InvalidError(
                "no_lab",
                f"pool: agents serve {quote(job.pool)}, and this server runs no lab; name the lab's with --server,"
                " or start this one with BENCHD_TEMPORAL_ADDRESS",
            )
        return self._reconciler.hold_up or await self._store.machines.hold_up(job.pool)

    async def _resolve_all(self, refs: Sequence[Ref], parts: Sequence[Part]) -> dict[Ref, Source]:
        return {ref: source for ref in refs if (source := await self._resolve(ref, parts))}

    async def _resolve(self, ref: Ref, parts: Sequence[Part]) -> Source | None:
        if part := match_part(ref, parts):
            try:
                return await self._uploads.admit(ref.kind, part.name, part.upload)
            except InvalidError as error:
                if part.filename is not None:
                    raise
                fix = f"to send a file's content, curl needs @ before its name: -F {part.field}=@FILE"
                raise InvalidError(error.code, f"{error}; {fix}") from None
        try:
            return await self._uploads.find(ref)
        except NotFoundError as error:
            if ref.optional:
                return None
            raise InvalidError(error.code, error.message) from None
