"""From a request to a queued job. Nothing is stored unless the whole request is good."""

import asyncio
import hashlib
import json
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from app.errors import InvalidError, NotFoundError, about
from app.executor.inspector import Inspector
from app.executor.prober import Prober
from app.intake import baselines, compare, implied_runtime, phones
from app.intake.context import Context, Prepared
from app.intake.inheritance import inherit
from app.intake.parts import Part, account_for, match_part, sole_model, weights_of, with_check_parts
from app.intake.uploads import Source, Uploads, check_name
from app.kinds import KINDS
from app.settings import Settings
from app.store import Store
from app.store.catalog import Blob
from app.store.queue import Idempotency, NewJob
from benchd import CompareJob, Job, Notice, Report, parse_job
from benchd.compare import Side
from benchd.fields import quote, suggest
from benchd.jobs import HASH_PREFIX, LOCAL_POOL, Ref, base_name
from benchd.parsing import lacks_a_model, overridden

if TYPE_CHECKING:
    from app.lab.reconciler import WorkflowReconciler


Sources = Mapping[Ref, Source]


class Admitted(NamedTuple):
    new: NewJob
    sources: Sources
    baseline: Report | None
    """The report that gave a comparison its baseline."""


def idempotency_of(
    caller: str, key: str | None, document: Mapping[str, Any], parts: Sequence[Part]
) -> Idempotency | None:
    """Each caller has keys of its own."""
    if not key:
        return None
    sent = [document, sorted((part.field, part.name, part.upload.sha256) for part in parts)]
    return Idempotency(_fingerprint([caller, key]), _fingerprint(sent))


def _fingerprint(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def _unused_parts(parts: Sequence[Part], sources: Sources, *, has_job: bool) -> list[Notice]:
    runs_stored_model = any(ref.kind == "model" and not source.upload for ref, source in sources.items())
    return account_for(parts, sources.values(), runs_stored_model=runs_stored_model, has_job=has_job)


@dataclass(frozen=True)
class Intake:
    settings: Settings
    store: Store
    uploads: Uploads
    inspector: Inspector
    prober: Prober
    reconciler: "WorkflowReconciler | None"

    async def submit(
        self,
        written: dict[str, Any],
        overrides: dict[str, Any],
        parts: Sequence[Part],
        caller: str,
        idempotency_key: str | None,
    ) -> str:
        """Returns the job's id."""
        document = compare.with_parts(overridden(written, overrides), parts)
        if lacks_a_model(document) and (model := sole_model(parts)):
            document = {**document, "model": model}
        job = parse_job(document := with_check_parts(document, parts))
        idempotency = idempotency_of(caller, idempotency_key, document, parts)
        if idempotency and (earlier := await self.store.queue.replayed(idempotency)):
            return earlier
        admitted = await self.admit(job, parts, partial(_unused_parts, parts, has_job=bool(written)))
        await self.keep([admitted], queued=0 if admitted.new.outcome else 1)
        return await self.store.queue.add(admitted.new, idempotency)

    async def admit(
        self,
        job: Job,
        parts: Sequence[Part],
        about_sources: Callable[[Sources], list[Notice]] = lambda sources: [],
        *,
        suite: str | None = None,
        finds_baseline: bool = True,
    ) -> Admitted:
        """Validates a job and completes it, but stores nothing. `about_sources` may refuse the files that it found."""
        sources = await self._resolve_all(job.refs(), parts, job.paths)
        job = job.with_external_data(
            {
                ref: weights_of(ref, facts.external_files, parts)
                for ref, source in sources.items()
                if ref.kind == "model" and (facts := source.blob.facts)
            }
        )
        baseline, warnings, inherited = None, list[Notice](), ""
        if finds_baseline and isinstance(job, CompareJob) and not isinstance(job.baseline, Side):
            model = sources[job.refs()[0]].blob
            baseline, warnings = await baselines.find(job, model, self.store, suite)
            if baseline:
                job, inherited = await self._with_baseline(job, model, baseline, parts)
                warnings += [Notice(code="inherited", message=inherited)] if inherited else []
        names = {HASH_PREFIX + file.sha256: file.name for file in baseline.files} if baseline else {}
        later = [ref for ref in job.refs() if ref not in sources]
        sources |= await self._resolve_all(later, parts, names | job.paths)
        warnings += about_sources(sources)
        try:
            job, doubts, outcome = await self._prepare(job, sources)
        except InvalidError as error:
            if not inherited:
                raise
            raise InvalidError(error.code, f"{error} ({inherited}; `inherit: false` prevents that)") from None
        hold_up = None if outcome else await self.check_pool(job.pool)
        job = job.pinned({ref: source.blob.sha256 for ref, source in sources.items()})
        # Parsed again, since what is stored must be a job that can be read back.
        job = parse_job(job.model_dump())
        files = {(each.blob.name, each.blob.sha256): each.blob.file_info() for each in sources.values()}
        return Admitted(
            NewJob(job, list(files.values()), [*warnings, *doubts], outcome, hold_up), sources, baseline
        )

    async def keep(self, admitted: Sequence[Admitted], *, queued: int) -> None:
        """Stores the jobs' uploads, if the queue has room for so many jobs."""
        if queued:
            await self.store.queue.require_room(self.settings.max_queued_jobs, queued)
        sources = (source for each in admitted for source in each.sources.values())
        if new := {source.upload: source.blob for source in sources if source.upload}:
            for upload in new:
                await self.store.files.keep(upload)
            await self.store.catalog.record(new.values())

    async def _with_baseline(
        self, job: CompareJob, model: Blob, report: Report, parts: Sequence[Part]
    ) -> tuple[CompareJob, str]:
        """Also says in words what the candidate inherited, if anything."""
        job = compare.with_baseline(job, report)
        (old,) = (await self._resolve_all(job.sides["baseline"].refs("baseline")[:1], [], {})).values()
        if not (job.inherit and model.facts and old.blob.facts):
            return job, ""
        files = [
            Ref("file", f"{name}.input_file", side.input_file)
            for name, side in job.sides.items()
            if side.input_file
        ]
        arrays = {}
        for ref, source in (await self._resolve_all(files, parts, {})).items():
            with about(ref.field):
                arrays[ref.text] = await self.inspector.array_names(source.path)
        job, taken = inherit(job, report, model.facts, old.blob.facts, arrays)
        return job, f"the candidate took from its baseline: {', '.join(taken)}" if taken else ""

    async def _prepare(self, job: Job, sources: Sources) -> Prepared:
        local = {ref: source.local_file() for ref, source in sources.items()}
        context = Context(local, self.settings, self.store, self.inspector, self.prober, job.pool)
        job = implied_runtime.left_out(job, context)
        if found_phones := await context.phones(job.pool):
            await asyncio.to_thread(phones.check, job, found_phones, context)
        return cast(Prepared, await pkgutil.resolve_name(KINDS[job.kind].prepare)(job, context))

    async def check_pool(self, pool: str) -> str | None:
        """Returns what will hold a job up, if anything."""
        if pool == self.prober.pool != LOCAL_POOL:  # The phone of a `benchd run --adb`.
            return None
        usable = await self.store.pools.with_machines()
        if pool not in usable:
            known = pool in await self.store.pools.names()
            cause = (
                f"{quote(pool)} holds only imports or costs, and has no machine"
                if known
                else f"there is no pool {quote(pool)}"
            )
            if known and pool.startswith(("adb-", "ssh-")):
                cause += f"; to reach its device, give --{pool[:3]} with no server"
            raise InvalidError("unknown_pool", f"pool: {cause}; {suggest(pool, usable)}")
        if pool == LOCAL_POOL:
            return await self.store.machines.hold_up(pool)
        if not self.reconciler:
            raise InvalidError(
                "no_lab",
                f"pool: agents serve {quote(pool)}, and this server runs no lab; name the lab's with --server,"
                " or start this one with BENCHD_TEMPORAL_ADDRESS",
            )
        return self.reconciler.hold_up or await self.store.machines.hold_up(pool)

    async def _resolve_all(
        self, refs: Sequence[Ref], parts: Sequence[Part], paths: Mapping[str, str]
    ) -> dict[Ref, Source]:
        """A file that is named by its hash gets the name that `paths` has for it."""
        sources = {}
        for ref in refs:
            if source := await self._resolve(ref, parts):
                if path := ref.sha256 and paths.get(HASH_PREFIX + ref.sha256):
                    source = replace(source, blob=replace(source.blob, name=check_name(base_name(path))))
                sources[ref] = source
        return sources

    async def _resolve(self, ref: Ref, parts: Sequence[Part]) -> Source | None:
        if part := match_part(ref, parts):
            try:
                return await self.uploads.admit(ref.kind, part.name, part.upload)
            except InvalidError as error:
                if part.filename is not None:
                    raise
                fix = f"to send a file's content, curl needs @ before its name: -F {part.field}=@FILE"
                raise InvalidError(error.code, f"{error}; {fix}") from None
        try:
            return await self.uploads.find(ref)
        except NotFoundError as error:
            if ref.optional:
                return None
            raise InvalidError(error.code, error.message) from None
