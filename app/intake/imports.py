"""Reads an import at submission, so that a file which cannot be read is refused there."""

from app.errors import about
from app.formats import imports
from app.intake.context import Context, Prepared
from benchd.imports import ImportJob
from benchd.jobs import LOCAL_POOL


async def prepare(job: ImportJob, context: Context) -> Prepared:
    file = context.by_text[job.file]
    imports.check_size(file.path.stat().st_size)
    if job.models and "pool" not in job.model_fields_set:
        job = job.model_copy(update={"pool": LOCAL_POOL})
    with about(file.name):
        name, outcome = await context.inspector.read_import(job, context.by_text)
    printable = "".join(filter(str.isprintable, name or ""))[:255]
    return Prepared(
        job.model_copy(update={"name": job.name or printable or file.name}),
        [],
        None if job.models else outcome,
    )
