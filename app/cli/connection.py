"""The server that a command talks to: the one named, or a private one on the data directory."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Annotated

import typer

from app.errors import InvalidError
from app.host.imports import preload
from app.targets.remote.address import Address, Attached, Login
from benchd import Client

Server = Annotated[
    str | None, typer.Option(envvar="BENCHD_URL", help="The server's address. Default: start a private one.")
]
Token = Annotated[str | None, typer.Option(envvar="BENCHD_TOKEN", help="A token for that server.")]
Serial = Annotated[
    str | None,
    typer.Option("--adb", metavar="SERIAL", help="Use this Android phone, as `adb devices` lists it."),
]
Ssh = Annotated[
    str | None, typer.Option("--ssh", metavar="[USER@]HOST[:PORT]", help="Use this Linux board, through ssh.")
]


def address_of(adb: str | None, ssh: str | None) -> Address | None:
    if adb is not None and not adb.strip():  # An unset variable must not make the job measure this machine.
        raise typer.BadParameter("it is empty; give a serial that `adb devices` lists", param_hint="--adb")
    if ssh is None:
        return Address("adb", adb) if adb else None
    if adb:
        raise typer.BadParameter("it names another machine than --adb; keep one", param_hint="--ssh")
    try:
        Login.parse(ssh)
    except InvalidError as error:
        raise typer.BadParameter(error.message, param_hint="--ssh") from None
    return Address("ssh", ssh)


def own_pool(address: Address, named: object) -> str:
    """`named` is the value of --pool."""
    if named:
        raise typer.BadParameter(
            "that machine has a pool of its own; drop --pool", param_hint=f"--{address.link}"
        )
    return address.pool


@contextlib.contextmanager
def connect(
    server: str | None,
    token: str | None,
    *,
    runs_jobs: bool = True,
    address: Address | None = None,
    only_simulates: bool = False,
) -> Iterator[Client]:
    if server and address:
        raise typer.BadParameter(
            "it reaches that machine from here, with no server; drop --server and BENCHD_URL, or name its --pool",
            param_hint=f"--{address.link}",
        )
    if server:
        with Client(server, token) as client:
            yield client
        return

    from app.executor.children import Children
    from app.settings import load_settings

    settings = load_settings().model_copy(update={"run_jobs": runs_jobs})
    if "max_model_bytes" not in settings.model_fields_set:  # The default guards a server against its callers.
        settings = settings.model_copy(update={"max_model_bytes": sys.maxsize})
    remote = Attached(address, only_simulates) if address else None
    # The fork server loads on another core meanwhile.
    with contextlib.closing(Children(settings)) as children:
        preload(["app.server"])
        from app.server import listen, serve_in_background

        listener = listen("127.0.0.1", 0)
        with (
            serve_in_background(
                settings, listener, private=True, remote=remote, children=children
            ) as started,
            Client(started.url, started.own_token) as client,
        ):
            yield client
