"""The fork server: a small process with the imports loaded, which starts, watches and kills children.

`benchd_launcher.fork_server` starts it, with the arguments RECEIVE_FD SEND_FD MODULE... It kills its children
and exits when its standard input closes. The kernel closes that even if the service is killed.
"""

import contextlib
import faulthandler
import os
import selectors
import signal
import socket
import sys
import traceback
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NoReturn

from app.host.channel import Channel
from app.host.forked.requests import EXITED, MAX_DESCRIPTORS, MAX_REQUEST_BYTES, REQUEST, STARTED, ForkedChild
from app.host.imports import preload
from app.host.memory import MemoryLimit
from app.host.processes import Parent, die_with_parent, perform

MEMORY_CHECK_INTERVAL_S = 0.1


@dataclass
class _Child:
    leader: int
    """The runner that it works for, or itself. A leader and its workers share one memory limit."""
    lifeline: socket.socket
    memory_limit: MemoryLimit | None
    exceeded_bytes: int = 0


class ForkServer:
    def __init__(self, requests: socket.socket, requests_for_children: socket.socket) -> None:
        self._requests = requests
        self._requests_for_children = requests_for_children
        self._children: dict[int, _Child] = {}
        self._signals, self._signal_writer = socket.socketpair()
        self._selector = selectors.PollSelector()

    def serve(self) -> None:
        self._signal_writer.setblocking(False)
        signal.set_wakeup_fd(self._signal_writer.fileno())
        signal.signal(signal.SIGCHLD, lambda *_: None)
        # A service manager signals every process at once; the service decides when a job ends.
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        for source in (sys.stdin, self._requests, self._signals):
            self._selector.register(source, selectors.EVENT_READ)
        try:
            while self._step():
                self._enforce_memory_limits()
        finally:
            for pid in self._children:
                os.kill(pid, signal.SIGKILL)
            for pid in self._children:
                os.waitpid(pid, 0)

    def _step(self) -> bool:
        events = self._selector.select(MEMORY_CHECK_INTERVAL_S if self._children else None)
        ready = {key.fileobj for key, _ in events}
        for pid, child in self._children.items():
            if child.lifeline in ready:
                self._selector.unregister(child.lifeline)
                os.kill(pid, signal.SIGKILL)
        if self._signals in ready:
            self._signals.recv(4096)
            self._reap()
        if self._requests in ready:
            self._spawn()
        return sys.stdin not in ready

    def _spawn(self) -> None:
        request, descriptors, _, _ = socket.recv_fds(self._requests, MAX_REQUEST_BYTES, MAX_DESCRIPTORS)
        runner, memory_limit_bytes = REQUEST.unpack_from(request)
        preload(request[REQUEST.size :].decode().split())
        lifeline = socket.socket(fileno=descriptors.pop(0))
        server_pid = os.getpid()
        pid = os.fork()
        if pid == 0:
            lifeline.close()
            shared = self._children[runner].memory_limit if runner in self._children else None
            self._become_child(server_pid, descriptors, shared.limit_bytes if shared else memory_limit_bytes)
        for descriptor in descriptors:
            os.close(descriptor)
        memory_limit = MemoryLimit(memory_limit_bytes) if memory_limit_bytes else None
        self._children[pid] = _Child(runner or pid, lifeline, memory_limit)
        self._selector.register(lifeline, selectors.EVENT_READ)
        with contextlib.suppress(OSError):
            lifeline.sendall(STARTED.pack(pid))

    def _become_child(self, server_pid: int, descriptors: list[int], memory_limit_bytes: int) -> NoReturn:
        status = 1
        try:
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            for unneeded in (self._requests, self._signals, self._signal_writer):
                unneeded.close()
            for sibling in self._children.values():
                sibling.lifeline.close()
            channel, log, *inherited = descriptors
            for descriptor in descriptors:
                os.set_inheritable(descriptor, False)
            os.dup2(log, sys.stdout.fileno())
            os.dup2(log, sys.stderr.fileno())
            faulthandler.enable()
            _tie_to_parent()
            if os.getppid() == server_pid:  # Else the fork server died before the death signal was set.
                connection = Channel(socket.socket(fileno=channel))
                start = partial(ForkedChild, self._requests_for_children)
                perform(Parent(connection, start, inherited, memory_limit_bytes))
                status = 0
        except (EOFError, ConnectionError):
            pass  # The requester has gone, and this process is about to be killed.
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(status)

    def _reap(self) -> None:
        while self._children:
            pid, status = os.waitpid(-1, os.WNOHANG)
            if pid == 0:
                return
            child = self._children.pop(pid)
            with contextlib.suppress(KeyError):
                self._selector.unregister(child.lifeline)
            with child.lifeline, contextlib.suppress(OSError):
                child.lifeline.sendall(EXITED.pack(os.waitstatus_to_exitcode(status), child.exceeded_bytes))

    def _enforce_memory_limits(self) -> None:
        for pid, leader in self._children.items():
            if leader.memory_limit:
                group = [member for member, child in self._children.items() if child.leader == pid]
                if leader.memory_limit.is_exceeded_by(group):
                    leader.exceeded_bytes = leader.memory_limit.limit_bytes
                    # The leader is killed first, so it cannot report a worker's death as a crash.
                    for member in group:
                        os.kill(member, signal.SIGKILL)


def _tie_to_parent() -> None:
    """Asks Linux to kill this process when the fork server dies, and to kill it first if memory runs out."""
    die_with_parent()
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


def main() -> None:
    preload(sys.argv[3:])
    receive, send = (socket.socket(fileno=int(argument)) for argument in sys.argv[1:3])
    ForkServer(receive, send).serve()
    os._exit(0)  # The service waits for this, and there is nothing to save.
