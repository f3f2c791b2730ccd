"""Lets the start of an id stand for the whole."""

import itertools
import re
from typing import Annotated

import typer

from app.errors import InvalidError
from app.wording import listing
from benchd import Client, CompareJob, Job
from benchd.compare import ByReport
from benchd.fields import quote

Id = Annotated[str, typer.Argument(help="A report's id, or an unambiguous start of it.")]
_MOST_NAMED = 3


def whole_id(client: Client, written: str) -> str:
    """If no id starts so, the text stays as it is, and the server says that there is no such job."""
    if not re.fullmatch(r"[0-9a-f-]{1,35}", written.lower()):
        return written
    found = list(itertools.islice(client.jobs(id_prefix=written.lower()), _MOST_NAMED))
    if len(found) > 1:
        examples = listing([f"{each.id} ({quote(each.name)})" for each in found])
        raise InvalidError(
            "ambiguous_id", f"several ids start with {quote(written)}, such as {examples}; give more of it"
        )
    return found[0].id if found else written


def with_whole_ids(client: Client, job: Job) -> Job:
    if isinstance(job, CompareJob) and isinstance(job.baseline, ByReport):
        return job.model_copy(update={"baseline": ByReport(report=whole_id(client, job.baseline.report))})
    return job
