"""Finds this machine's own addresses. Nothing is sent."""

from __future__ import annotations

import socket
from contextlib import suppress

from tfmini_core.cluster.addresses import Address

_ANY_PORT = 9


def own_ips(name: str) -> list[str]:
    """Those of the name's addresses that this machine has."""
    found = []
    for ip in _resolve(name):
        with suppress(OSError), _socket_for(ip) as probe:
            probe.bind((ip.host, 0))
            found.append(ip.host)
    return found


def ip_toward(host: str) -> str | None:
    """The address that this machine would call `host` from."""
    for ip in _resolve(host):
        with suppress(OSError), _socket_for(ip) as probe:
            probe.connect(ip)
            return str(probe.getsockname()[0])
    return None


def _resolve(host: str) -> list[Address]:
    try:
        return Address(host, _ANY_PORT).resolve()
    except OSError:
        return []


def _socket_for(ip: Address) -> socket.socket:
    return socket.socket(socket.AF_INET6 if ip.is_ipv6 else socket.AF_INET, socket.SOCK_DGRAM)
