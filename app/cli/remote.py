"""The commands that check a phone or a board."""

import asyncio
import contextlib
import sys
from typing import Annotated

import typer

from app.cli.outcome import ExitCode, emit, printable
from app.cli.views.machine import remote_in_words
from app.errors import ServiceError
from app.targets.remote.address import Address, Login
from app.targets.remote.steps import Step

_Verbose = Annotated[bool, typer.Option("--verbose", help="Print the output of the programs there too.")]


def phone(
    serial: Annotated[str, typer.Argument(help="As `adb devices` lists it.")], verbose: _Verbose = False
) -> None:
    _check(Address("adb", serial), verbose)


def board(
    address: Annotated[str, typer.Argument(metavar="[USER@]HOST[:PORT]", help="As for ssh.")],
    verbose: _Verbose = False,
) -> None:
    Login.parse(address)
    _check(Address("ssh", address), verbose)


def _check(address: Address, verbose: bool) -> None:
    from app.executor.children import ChildDiedError, Children
    from app.executor.remote import Remote
    from app.host.lock import MachineLock
    from app.host.messages import Entry
    from app.runtimes.devices import read_devices
    from app.settings import load_settings

    settings, verdicts = load_settings(), set()

    def say(step: object) -> None:
        if isinstance(step, Step):
            verdicts.add(step.verdict)
            emit(f"{step.verdict:7}{step.name:11} {printable(step.words)}\n")

    def log(output: bytes) -> None:
        if verbose:
            sys.stderr.write(output.decode(errors="replace"))

    async def check(children: Children) -> None:
        name = "device file"
        try:
            # A job refuses the whole file, for example for a misspelt `board`.
            read_devices(settings.devices)
            remote = Remote(settings, address)
            say(Step(name, str(settings.devices or "none")))
            name = "connection"
            say(Step(name, remote_in_words(machine := remote.describe(address.name, address.pool))))
            name = "worker" if remote.section.uses_worker else "binary"
            async with MachineLock(remote.lock_file).hold(give_up=asyncio.Event()):
                await children.call(Entry(f"{remote.survey}:check", remote.setup(machine)), say, log)
        except ServiceError as error:
            say(Step(name, error.message, "FAILED"))
        except ChildDiedError as died:
            say(Step(name, died.exit.error("process", "checking the machine").message, "FAILED"))

    with contextlib.closing(Children(settings)) as children:
        asyncio.run(check(children))
    raise typer.Exit(ExitCode.FAILED if "FAILED" in verdicts else ExitCode.PASSED)
