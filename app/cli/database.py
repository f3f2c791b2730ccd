"""Commands that work on the database directly."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, TypeVar

import typer

from app.cli.connection import check_platform

if TYPE_CHECKING:
    from app.store import Store

Value = TypeVar("Value")
cli = typer.Typer(no_args_is_help=True, help="Look after the database.")


def with_store(work: Callable[["Store"], Awaitable[Value]]) -> Value:
    check_platform()
    from app.settings import load_settings
    from app.store import open_store

    async def run() -> Value:
        async with open_store(load_settings()) as store:
            return await work(store)

    return asyncio.run(run())


@cli.command()
def upgrade() -> None:
    """Bring the schema up to date, as every start of the service does."""

    async def address(store: "Store") -> str:
        return str(store.database.url)

    print(f"{with_store(address)} is up to date")


@cli.command()
def adopt() -> None:
    """Move the pool `local` to this host. Stop the server on the old one first."""
    from app.settings import load_settings

    name = load_settings().machine_name
    print(
        f"the pool local belongs to {with_store(lambda store: store.pools.adopt_local(name, take_over=True))}"
    )
