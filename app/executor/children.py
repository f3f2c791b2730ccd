"""The event loop's side of child processes: the fork server, and what it forks."""

import asyncio
import contextlib
import os
import socket
import subprocess
import sys
from collections.abc import AsyncIterator, Callable, Sequence, Set
from typing import Any

from app.errors import ServiceError
from app.host import channel
from app.host.cpus import allowed_cpus, confine
from app.host.messages import Entry, Returned
from app.host.spawning import EXITED, ORPHANED, STARTED, Exit, request_child

_START_FORK_SERVER = "import benchd_launcher; benchd_launcher.fork_server()"
_LAST_WORDS_S = 2
"""How long a dead child's output may take to arrive. A process stuck in a driver can hold it open."""


class ChildDiedError(Exception):
    def __init__(self, exit: Exit) -> None:
        self.exit = exit


def _child_environment() -> dict[str, str]:
    """Models run without the service's secrets, and without a BLAS thread pool, which forks badly."""
    kept = {name: value for name, value in os.environ.items() if not name.upper().startswith("BENCHD_")}
    return {**kept, "OPENBLAS_NUM_THREADS": "1", "PYTHONUNBUFFERED": "1"}


class _ForkServer:
    def __init__(self) -> None:
        self.preload: tuple[str, ...] | None = None
        """What it has imported beyond the usual. None until a call asks for something."""
        self.requests, far_end = socket.socketpair(type=socket.SOCK_DGRAM)
        with far_end:
            descriptors = far_end.fileno(), self.requests.fileno()
            self.process = subprocess.Popen(
                # -P: no file in the working directory may hide a module.
                [sys.executable, "-P", "-c", _START_FORK_SERVER, *map(str, descriptors)],
                stdin=subprocess.PIPE,
                pass_fds=descriptors,
                env=_child_environment(),
                start_new_session=True,  # Ctrl-C is for the service, which drains first.
            )

    def close(self) -> None:
        self.requests.close()
        self.process.communicate()  # It exits when its standard input closes.


class Children:
    """It keeps a fork server for each set of preloaded runtimes, so that no job carries another's runtime."""

    def __init__(self, memory_limit_bytes: int) -> None:
        self.cpus = allowed_cpus()
        self._memory_limit_bytes = memory_limit_bytes
        self._servers = [_ForkServer()]

    def close(self) -> None:
        """Kills every child."""
        for server in self._servers:
            server.close()

    def keep_to(self, cpus: Set[int]) -> None:
        """Moves the service and the fork servers, and so any inspection that starts meanwhile."""
        confine(cpus)
        for server in self._servers:
            confine(cpus, server.process.pid)

    def _server_for(self, preload: tuple[str, ...] | None) -> _ForkServer:
        for dead in [each for each in self._servers if each.process.poll() is not None]:
            dead.close()
            self._servers.remove(dead)
        fitting = (each for each in self._servers if preload is None or each.preload in (preload, None))
        if (server := next(fitting, None)) is None:
            self._servers.append(server := _ForkServer())
        if preload is not None:
            server.preload = preload
        return server

    async def call(
        self,
        entry: Entry,
        on_message: Callable[[Any], None] = lambda message: None,
        on_output: Callable[[bytes], None] = lambda output: None,
        inherited: Sequence[int] = (),
    ) -> Any:
        """Makes one call in a fresh process, which is dead when this returns, raises or is cancelled.

        Raises what the call raised, or ChildDiedError.
        """
        async with contextlib.AsyncExitStack() as stack:
            sockets = [stack.enter_context(end) for end in self._request(entry, inherited)]
            (fate, _), (answers, calls), (output, _) = [
                await stack.enter_async_context(_streams(end)) for end in sockets
            ]
            copying = asyncio.create_task(_copy(output, on_output))
            stack.callback(copying.cancel)
            try:
                calls.write(channel.encode(entry))
                while not isinstance(message := await channel.receive(answers), Returned | ServiceError):
                    on_message(message)
            except EOFError:
                message = None
            finally:
                with contextlib.suppress(OSError):
                    sockets[0].shutdown(socket.SHUT_WR)
                ending = asyncio.create_task(_exit(fate))
                stack.callback(ending.cancel)
                await asyncio.wait([ending, copying], timeout=_LAST_WORDS_S)
            if message is None:
                raise ChildDiedError(ending.result() if ending.done() else ORPHANED)
        if isinstance(message, ServiceError):
            raise message
        return message.value

    def _request(
        self, entry: Entry, inherited: Sequence[int]
    ) -> tuple[socket.socket, socket.socket, socket.socket]:
        server = self._server_for(entry.preload)
        output, far_output = socket.socketpair()
        with far_output:
            lifeline, connection = request_child(
                server.requests,
                preload=entry.preload or (),
                log=far_output.fileno(),
                inherited=inherited,
                memory_limit_bytes=self._memory_limit_bytes,
            )
        return lifeline, connection, output


@contextlib.asynccontextmanager
async def _streams(end: socket.socket) -> AsyncIterator[tuple[asyncio.StreamReader, asyncio.StreamWriter]]:
    # The transport gets a copy: it closes its socket in a later turn of the loop.
    reader, writer = await asyncio.open_unix_connection(sock=end.dup())
    try:
        yield reader, writer
    finally:
        writer.transport.abort()


async def _copy(output: asyncio.StreamReader, on_output: Callable[[bytes], None]) -> None:
    while chunk := await output.read(2**16):
        on_output(chunk)


async def _exit(lifeline: asyncio.StreamReader) -> Exit:
    try:
        answers = await lifeline.readexactly(STARTED.size + EXITED.size)
    except (EOFError, ConnectionError):
        return ORPHANED
    return Exit(*EXITED.unpack_from(answers, STARTED.size))
