from typing import Annotated

import typer

from app.cli.database import opened_store
from app.cli.outcome import complain
from benchd.access import Scope

cli = typer.Typer(no_args_is_help=True)


@cli.command()
def create(name: str, scope: Annotated[Scope, typer.Option(case_sensitive=False)]) -> None:
    """Print a new token. From then on the server asks every caller for one."""
    if not (0 < len(name) <= 255 and name.isprintable()):
        raise typer.BadParameter("the name must be 1 to 255 printable characters")
    with opened_store(may_create=True) as (store, loop):
        secret = loop.run(store.tokens.create(name, scope))
    complain(f"the token is stored in {store.database.address}")
    print(secret)


@cli.command("list")
def list_tokens() -> None:
    """Print each token's name, scope and dates. The tokens themselves are not stored."""
    with opened_store() as (store, loop):
        tokens = loop.run(store.tokens.all())
    for token in tokens:
        revoked = f"\trevoked {token.revoked_at:%Y-%m-%dT%H:%M:%SZ}" if token.revoked_at else ""
        pool = f"\tpool {token.pool}" if token.pool else ""
        print(f"{token.name}\t{token.scope}\tcreated {token.created_at:%Y-%m-%dT%H:%M:%SZ}{revoked}{pool}")


@cli.command()
def revoke(name: str) -> None:
    """Revoke a token, at once."""
    with opened_store() as (store, loop):
        loop.run(store.tokens.revoke(name))
