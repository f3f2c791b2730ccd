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


class Children:
    def __init__(self, memory_limit_bytes: int) -> None:
        self.cpus = allowed_cpus()
        self._memory_limit_bytes = memory_limit_bytes
        self._start()

    def _start(self) -> None:
        self._requests, far_end = socket.socketpair(type=socket.SOCK_DGRAM)
        with far_end:
            descriptors = far_end.fileno(), self._requests.fileno()
            self._server = subprocess.Popen(
                # -P: no file in the working directory may hide a module.
                [sys.executable, "-P", "-c", _START_FORK_SERVER, *map(str, descriptors)],
                stdin=subprocess.PIPE,
                pass_fds=descriptors,
                env=_child_environment(),
                start_new_session=True,  # Ctrl-C is for the service, which drains first.
            )

    def close(self) -> None:
        """Kills every child."""
        self._requests.close()
        self._server.communicate()  # It exits when its standard input closes.

    def keep_to(self, cpus: Set[int]) -> None:
        """Moves the service and the fork server, and so any inspection that starts meanwhile."""
        confine(cpus)
        confine(cpus, self._server.pid)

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
            sockets = [stack.enter_context(end) for end in self._request(inherited)]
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

    def _request(self, inherited: Sequence[int]) -> tuple[socket.socket, socket.socket, socket.socket]:
        if self._server.poll() is not None:
            self.close()
            self._start()
        output, far_output = socket.socketpair()
        with far_output:
            lifeline, connection = request_child(
                self._requests,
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
