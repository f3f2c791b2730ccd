"""A child process's view: its parent, and the workers that it starts."""

import contextlib
import ctypes
import select
import signal
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar, cast

import psutil

from app.errors import RunError, ServiceError
from app.host.channel import Channel
from app.host.messages import Progress, Returned
from app.host.spawning import Child, Exit

Value = TypeVar("Value")
_PR_SET_PDEATHSIG = 1


def die_with_parent() -> None:
    """It does nothing outside Linux."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


@dataclass(frozen=True)
class Parent:
    channel: Channel
    start: Callable[[Sequence[int]], Child]
    """Starts a worker that inherits these descriptors."""
    inherited: Sequence[int]
    """Descriptors from the parent, which workers inherit in turn. The machine's lock is one."""
    memory_limit_bytes: int = 0
    """For all of the job's processes together, or 0."""

    def send(self, message: object) -> None:
        self.channel.send(message)


def perform(parent: Parent) -> None:
    """All that a child does: it receives one call, makes it, and sends back the value or the error."""
    call = parent.channel.receive()
    try:
        answer: object = Returned(call(parent))
    except ServiceError as error:
        answer = error
    except MemoryError:
        answer = RunError("out_of_memory", "the machine ran out of memory; use smaller inputs")
    except Exception as error:
        traceback.print_exc()
        answer = RunError("internal_error", f"benchd failed with {error!r}; the job's log has the details")
    parent.send(answer)


class Worker(contextlib.AbstractContextManager["Worker[Value]"], Generic[Value]):
    """A fresh process that makes one call. Leaving the `with` block kills it."""

    def __init__(self, parent: Parent, call: Callable[[Parent], Value], shared: Sequence[int] = ()) -> None:
        """`shared` descriptors come last in the worker's `inherited`."""
        self._parent, self._child = parent, parent.start([*parent.inherited, *shared])
        self.channel, self.pid = Channel(self._child.connection), self._child.pid
        self.stage = "starting"
        self._exit: Exit | None = None
        self.send(call)

    @classmethod
    @contextlib.contextmanager
    def ready(cls, parent: Parent, call: Callable[[Parent], Value]) -> Iterator["Worker[Value]"]:
        """For a call with a time limit. It waits for the imports, which take seconds in a new interpreter."""
        with cls(parent, partial(_announce, call)) as worker:
            worker.receive()
            yield worker

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def send(self, message: object) -> None:
        """If the worker has died, the next `receive` raises the error."""
        with contextlib.suppress(ConnectionError):
            self.channel.send(message)

    def receive(self) -> Any:
        """The next message. Raises what the worker raised, or RunError if it died."""
        try:
            message = self.channel.receive()
        except EOFError:
            raise self.stop().error("worker", self.stage) from None
        if isinstance(message, ServiceError):
            raise message
        return message

    def result(
        self, on_progress: Callable[[Progress], None] | None = None, limit_s: float | None = None
    ) -> Value:
        """Waits for the call's value, and meanwhile passes on the worker's progress."""
        deadline, advice = limit_s and time.monotonic() + limit_s, ""
        while not deadline or select.select([self.channel], (), (), max(deadline - time.monotonic(), 0))[0]:
            if isinstance(message := self.receive(), Returned):
                return cast(Value, message.value)
            self.stage, advice = message.stage, message.advice
            (on_progress or self._parent.send)(message)
        cause = f"it reached its time limit of {limit_s:g} s while {self.stage}"
        raise RunError("timeout", f"{cause}: {advice}" if advice else cause)

    @contextlib.contextmanager
    def resumed(self) -> Iterator[None]:
        """The worker runs during the block, and is suspended after it."""
        with contextlib.suppress(psutil.Error):  # If it has died, the next `receive` raises the error.
            psutil.Process(self.pid).resume()
        yield
        with contextlib.suppress(psutil.Error):
            psutil.Process(self.pid).suspend()

    def stop(self) -> Exit:
        self._exit = self._exit or self._child.stop()
        return self._exit


def _announce(call: Callable[[Parent], Value], parent: Parent) -> Value:
    parent.send(None)
    return call(parent)


def ask(parent: Parent, call: Callable[[Parent], Value], stage: str, limit_s: float | None = None) -> Value:
    """Makes one call in a fresh worker. `stage` tells an error message what the worker was doing."""
    with Worker.ready(parent, call) as worker:
        worker.stage = stage
        return worker.result(limit_s=limit_s)
