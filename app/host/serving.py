"""The event loop, signals and socket options that differ between systems."""

import asyncio
import signal
import socket
import struct
from collections.abc import Callable

import uvloop

new_event_loop = uvloop.new_event_loop
_TCP_NOTSENT_LOWAT = getattr(socket, "TCP_NOTSENT_LOWAT", 25)
"""A Python that was built against old headers, as conda's is, lacks the name. 25 is Linux's number."""


def on_stop_signal(stop: Callable[[], None]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop)


def limit_unsent_bytes(connection: socket.socket, size_bytes: int) -> None:
    connection.setsockopt(socket.IPPROTO_TCP, _TCP_NOTSENT_LOWAT, size_bytes)


def reset_on_close(connection: socket.socket) -> None:
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
