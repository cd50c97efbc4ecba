"""Free ports for tasks that have yet to start."""

from __future__ import annotations

import socket
import sys

from tfmini_core.cluster.addresses import Address

LOOPBACK = "127.0.0.1"


class Ports:
    """Hands out free ports, and keeps other programs off them until it is closed."""

    def __init__(self) -> None:
        self._held: list[socket.socket] = []

    def reserve(self, host: str = LOOPBACK) -> Address:
        # Linux lets a server share a port with a socket that is bound but does not listen, and
        # gives that port to no one who asks for any free one. Elsewhere we can only let go of it.
        holder = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind((host, 0))
        address = Address(host, holder.getsockname()[1])
        self._held.append(holder)
        if sys.platform != "linux":
            holder.close()
        return address

    def close(self) -> None:
        for holder in self._held:
            holder.close()
