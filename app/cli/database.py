"""Commands that work on the database directly."""

import asyncio
import contextlib
import math
import os
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from app.cli.outcome import complain
from app.errors import SetupError
from app.wording import counted

if TYPE_CHECKING:
    from app.store import Store

cli = typer.Typer(no_args_is_help=True)


@contextlib.contextmanager
def opened_store(
    *, may_create: bool = False, any_owner: bool = False
) -> Iterator[tuple["Store", asyncio.Runner]]:
    """Gives the store and its event loop. It refuses the default database if the data directory belongs to another.

    That is the state of a shell which lacks the server's BENCHD_DATABASE_URL.
    """
    from app.settings import load_settings
    from app.store import open_store
    from app.store.database import database_url
    from app.store.ownership import Ownership

    url = database_url(settings := load_settings())
    choice = "BENCHD_DATA_DIR or BENCHD_DATABASE_URL"
    if not (settings.database_url or Path(str(url.database)).exists()):
        Ownership(settings.data_dir).require_free_for_default()
        if not may_create:
            raise SetupError("database", f"there is no database {url.database}; set the server's {choice}")
    if os.environ.get("BENCHD_URL"):
        complain(f"this works on the database {url}, which {choice} names, and not through BENCHD_URL")
    opened = contextlib.AsyncExitStack()
    with asyncio.Runner() as loop:
        store = loop.run(opened.enter_async_context(open_store(settings)))
        try:
            if not (any_owner or store.files.is_own):
                if not (settings.database_url or store.files.may_be_own):
                    raise store.files.ownership.refusal(store.database.address)
                complain(
                    f"this works on {store.database.address}, but another database may use the data directory;"
                    " if none does, run `benchd db adopt-files`"
                )
            yield store, loop
        finally:
            loop.run(opened.aclose())


@cli.command()
def upgrade() -> None:
    """Bring the schema up to date, as every start of the service does."""
    with opened_store(may_create=True) as (store, _):
        print(f"{store.database.address} is up to date")


@cli.command()
def copy(
    url: Annotated[str, typer.Argument(help="postgresql://user:password@host/database, or sqlite:///FILE.")],
) -> None:
    """Copy the database into an empty one, and give the copy the stored files. Stop the server first."""
    from app.settings import load_settings
    from app.store.copying import copy_database
    from app.store.database import parse_url

    with opened_store(any_owner=True) as (store, loop):
        counts = loop.run(copy_database(store, parse_url(url, "URL"), load_settings().data_dir))
    print(
        f"copied {counted(counts['jobs'], 'job')} and {counted(counts['tokens'], 'token')}"
        f" ({counted(sum(counts.values()), 'row')} in all) from {store.database.address}"
    )
    print("the stored files now belong to the copy; set BENCHD_DATABASE_URL to its URL")


@cli.command()
def adopt_files() -> None:
    """Give the stored files to this database alone. Pruning then removes those that only another one needs."""
    with opened_store(any_owner=True) as (store, _):
        store.files.adopt()
    print(f"the stored files belong to {store.database.address}")


@cli.command()
def adopt() -> None:
    """Move the pool `local` to this host. Stop the server on the old one first."""
    from app.settings import load_settings

    with opened_store() as (store, loop):
        host = loop.run(store.pools.adopt_local(load_settings().machine_name, take_over=True))
    print(f"the pool local belongs to {host}")


@cli.command()
def prune(
    older_than_days: Annotated[
        float, typer.Option(min=0, max=36_500, help="Jobs that ended longer ago lose their raw samples.")
    ] = 90,
    superseded: Annotated[
        bool,
        typer.Option("--superseded", help="Also remove files that only such jobs name, but no baseline's."),
    ] = False,
    ignore_tag: Annotated[
        list[str] | None, typer.Option(help="A tag by which no baseline is ever chosen, such as `commit`.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
) -> None:
    """Remove old raw samples, and files that nothing names. Reports stay, and the service may be running."""
    from app.store import pruning

    if math.isnan(older_than_days):
        raise typer.BadParameter("--older-than-days must be a number")
    if ignore_tag and not superseded:
        raise typer.BadParameter("--ignore-tag needs --superseded")
    before = datetime.now(UTC) - timedelta(days=older_than_days)
    with opened_store() as (store, loop):
        if not (store.files.is_own or store.files.may_be_own):
            raise store.files.ownership.refusal(store.database.address)
        database, ignored = store.database, ignore_tag or ()
        samples = loop.run(pruning.prune_samples(database, before, dry_run=dry_run))
        old = loop.run(pruning.superseded_jobs(database, before, ignored)) if superseded else set()
        files = loop.run(pruning.prune_files(database, store.files, old, dry_run=dry_run))
        if kept := sum(store.files.path(sha256).exists() for sha256 in store.files.ownership.kept()):
            complain(
                f"keeping {counted(kept, 'file')} for another database that has used this data directory;"
                " if that one is no longer in use, run `benchd db adopt-files`"
            )
    print(
        f"{'would remove' if dry_run else 'removed'} the raw samples of {counted(samples.count, 'job')}"
        f" ({samples.size_bytes:,} bytes) and {counted(files.count, 'file')} ({files.size_bytes:,} bytes)"
    )
