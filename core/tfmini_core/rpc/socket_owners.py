"""Asks Linux which user a TCP socket of this machine belongs to.

TCP has no SO_PEERCRED, but on loopback both ends of a connection are in one kernel's table.
Addresses here are numeric. Each function raises OSError on a system that cannot tell.
"""

from __future__ import annotations

import errno
import functools
import os
import socket
import struct
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from tfmini_core.cluster.addresses import Address

# See sock_diag(7). These numbers are the same on every architecture.
_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST, _NLMSG_ERROR = 4, 20, 1, 2
_TCP_LISTEN = 10
_REQUEST = struct.Struct("=IHH8x BB6x 2s2s16s16s4xq")  # nlmsghdr, inet_diag_req_v2, its socket id
_NO_COOKIE = -1
_REPLY = struct.Struct("=16x xB62xII")  # inet_diag_msg's state, uid and inode
_REPLY_KIND = struct.Struct("=4xH10xi")  # nlmsghdr's type, and the errno if it is an error

_V4_MAPPED = bytes(10) + b"\xff\xff"


class _Socket(NamedTuple):
    state: int
    uid: int
    inode: int


def connection_owner(end: Address, other_end: Address) -> int | None:
    """The uid of the socket at `end` that is connected to `other_end`, while a process holds it."""
    found = _finder()(end, other_end)
    # A socket that its process has closed lingers with no inode, and is reported as root's.
    return found.uid if found and found.inode and found.state != _TCP_LISTEN else None


def listener_owner(address: Address) -> int | None:
    """The uid of the socket that would accept a connection to `address`."""
    found = _finder()(address, _nowhere(address))
    return found.uid if found else None


@functools.cache
def _finder() -> Callable[[Address, Address], _Socket | None]:
    """The first source that knows a socket of our own. Sandboxes and emulators lack netlink."""
    if sys.platform != "linux":
        raise OSError("only Linux says whose a socket is")
    if _is_unmapped(os.geteuid()):
        raise OSError("in this user namespace, other users have the same uid as this process")
    with socket.create_server(("127.0.0.1", 0)) as sample:
        address = Address(*sample.getsockname())
        for find in (_find_by_netlink, _find_in_proc):
            try:
                found = find(address, _nowhere(address))
            except OSError:
                continue
            if found and found.uid == os.geteuid():
                return find
    raise OSError("this system has neither sock_diag nor /proc/net/tcp")


def _is_unmapped(uid: int) -> bool:
    """Whether `uid` is what every user from outside this user namespace is shown as."""
    try:
        if uid != int(Path("/proc/sys/kernel/overflowuid").read_text()):
            return False
        return Path("/proc/self/uid_map").read_text().split() != ["0", "0", str(2**32 - 1)]
    except OSError:
        return uid == 65534


def _find_by_netlink(end: Address, other_end: Address) -> _Socket | None:
    """One look-up in the kernel's hash table, which falls back to a listener at `end`."""
    request = _REQUEST.pack(
        *(_REQUEST.size, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST),
        *(_family(end), socket.IPPROTO_TCP),
        *(end.port.to_bytes(2), other_end.port.to_bytes(2), _packed(end), _packed(other_end)),
        _NO_COOKIE,
    )
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_SOCK_DIAG) as kernel:
        kernel.send(request)
        reply = kernel.recv(1024, socket.MSG_DONTWAIT)  # the kernel answers within `send`
    kind, code = _REPLY_KIND.unpack_from(reply)
    if kind != _NLMSG_ERROR:
        return _Socket(*_REPLY.unpack_from(reply))
    if -code != errno.ENOENT:
        raise OSError(-code, os.strerror(-code))
    return None


def _find_in_proc(end: Address, other_end: Address) -> _Socket | None:
    """The same, from a listing of every socket, which takes milliseconds."""
    sockets = {}
    for table in filter(Path.exists, (Path("/proc/net/tcp6"), Path("/proc/net/tcp"))):
        for row in table.read_text().splitlines()[1:]:
            _, local, remote, state, _, _, _, uid, _, inode, *_ = row.split()
            found = _Socket(int(state, 16), int(uid), int(inode))
            sockets[_parse(local), None if found.state == _TCP_LISTEN else _parse(remote)] = found
    connected = (_packed(end), end.port), (_packed(other_end), other_end.port)
    hosts = _packed(end), _packed(_nowhere(end)), bytes(16)  # the most specific listener wins
    listening = [((host, end.port), None) for host in hosts]
    return next((sockets[key] for key in (connected, *listening) if key in sockets), None)


def _parse(text: str) -> tuple[bytes, int]:
    """/proc prints a host as 32-bit words in the machine's byte order."""
    host, port = text.split(":")
    words = [int(host[at : at + 8], 16) for at in range(0, len(host), 8)]
    packed = struct.pack(f"={len(words)}I", *words)
    return packed.removeprefix(_V4_MAPPED), int(port, 16)


def _nowhere(address: Address) -> Address:
    return Address("::" if address.is_ipv6 else "0.0.0.0", 0)


def _family(address: Address) -> int:
    return socket.AF_INET6 if address.is_ipv6 else socket.AF_INET


def _packed(address: Address) -> bytes:
    return socket.inet_pton(_family(address), address.host)
