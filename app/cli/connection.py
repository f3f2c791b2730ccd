"""The server that a command talks to: the one named, or a private one on the data directory."""

import contextlib
from collections.abc import Iterator
from typing import Annotated

import typer

from app import host
from app.errors import SetupError
from benchd import Client

Server = Annotated[
    str | None, typer.Option(envvar="BENCHD_URL", help="The server's address. Default: start a private one.")
]
Token = Annotated[str | None, typer.Option(envvar="BENCHD_TOKEN", help="A token for that server.")]
Serial = Annotated[
    str | None,
    typer.Option("--adb", metavar="SERIAL", help="Use this Android phone, as `adb devices` lists it."),
]


def check_platform() -> None:
    if not host.is_supported():
        raise SetupError(
            "platform",
            "the service needs Linux or macOS; run benchd in WSL, or name a server with --server or BENCHD_URL",
        )


@contextlib.contextmanager
def connect(
    server: str | None, token: str | None, *, runs_jobs: bool = True, serial: str | None = None
) -> Iterator[Client]:
    if server and serial:
        raise typer.BadParameter(
            "it uses a phone here, with no server; drop --server and BENCHD_URL, or name the phone's --pool",
            param_hint="--adb",
        )
    if server:
        with Client(server, token) as client:
            yield client
        return

    check_platform()
    from app.server import listen, serve_in_background
    from app.settings import load_settings

    settings = load_settings().model_copy(update={"run_jobs": runs_jobs})
    with (
        serve_in_background(settings, listen("127.0.0.1", 0), private=True, serial=serial) as started,
        Client(started.url, started.own_token) as client,
    ):
        yield client
