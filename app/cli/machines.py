from json import dumps
from typing import Annotated

import typer

from app.cli.connection import Server, Token, connect
from app.cli.outcome import emit
from app.cli.views import render_machine


def machines(
    json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    server: Server = None,
    token: Token = None,
) -> None:
    """List the machines, with the runtimes and devices that work on each."""
    with connect(server, token) as client:
        found = list(client.machines())
    if json:
        emit(dumps([machine.model_dump(mode="json") for machine in found]) + "\n")
    else:
        emit("".join(map(render_machine, found)))
