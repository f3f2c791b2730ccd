"""How to ask the fork server for a process, and what it answers.

A request is one datagram that carries file descriptors. One of them is the *lifeline*: the fork server
writes the child's pid to it, later its exit, and kills the child when the requester closes it. So a
child cannot outlive whoever asked for it, however that process dies, and nobody signals a stale pid.
"""

import signal
import socket
import struct
from collections.abc import Sequence
from dataclasses import dataclass

from app.errors import RunError

REQUEST = struct.Struct("=qq")
"""The pid of the runner that the child works for, or 0; the memory limit of a child with no runner.

The names of modules to import before the fork follow it.
"""
STARTED = struct.Struct("=q")
EXITED = struct.Struct("=qq")
MAX_REQUEST_BYTES, MAX_DESCRIPTORS = 2048, 16


@dataclass(frozen=True)
class Exit:
    code: int
    """The exit status, or minus the signal."""
    exceeded_bytes: int = 0
    """The memory limit, if the fork server killed the child for passing it."""

    def error(self, who: str, stage: str) -> RunError:
        if self.exceeded_bytes:
            return RunError(
                "out_of_memory",
                f"the job passed its memory limit of {self.exceeded_bytes:,} bytes while {stage};"
                " use smaller inputs, or raise BENCHD_MEMORY_LIMIT_BYTES",
            )
        how = (
            f"was killed by {_signal_name(-self.code)}"
            if self.code < 0
            else f"exited with status {self.code}"
        )
        hint = "; the system may have run out of memory" if self.code == -signal.SIGKILL else ""
        return RunError(f"{who}_crashed", f"the {who} {how} while {stage}{hint}")


ORPHANED = Exit(-signal.SIGKILL)
"""The exit of a child whose fork server died before it could report one."""


def _signal_name(number: int) -> str:
    return signal.Signals(number).name if number in set(signal.Signals) else f"signal {number}"


def request_child(
    requests: socket.socket,
    *,
    log: int,
    inherited: Sequence[int],
    preload: Sequence[str] = (),
    runner: int = 0,
    memory_limit_bytes: int = 0,
) -> tuple[socket.socket, socket.socket]:
    """Returns the lifeline and the channel. The child waits on the channel for the call to make."""
    lifeline, far_lifeline = socket.socketpair()
    channel, far_channel = socket.socketpair()
    with far_lifeline, far_channel:
        try:
            socket.send_fds(
                requests,
                [REQUEST.pack(runner, memory_limit_bytes), " ".join(preload).encode()],
                [far_lifeline.fileno(), far_channel.fileno(), log, *inherited],
            )
        except OSError:
            lifeline.close()
            channel.close()
            raise
    return lifeline, channel
