"""Addresses for the examples that start a cluster of their own."""

import socket
from contextlib import ExitStack


def free_addresses(count: int) -> list[str]:
    with ExitStack() as held:  # all at once, so that they differ
        probes = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [f"127.0.0.1:{probe.getsockname()[1]}" for probe in probes]
