"""How a link opens: who is who, and whether the two sides can share memory.

The side that was dialled offers a Unix socket with a random name, for this one caller. A caller
that can reach it is on the same host. Each side then checks that the other runs as the same user,
and the caller proves with a secret that it is the one from the gRPC stream.
"""

from __future__ import annotations

import contextlib
import hmac
import os
import secrets
import socket
import struct
import sys

from tfmini_core.errors import FailedPreconditionError
from tfmini_core.proto.link_pb2 import Choice, Hello, Welcome
from tfmini_core.rpc.pipes import GrpcPipe, Pipe, SocketPipe
from tfmini_core.system import settings

PROTOCOL_VERSION = 2

_SECRET_BYTES = 16
_CREDENTIALS = struct.Struct("iII")  # pid, uid, gid


def shared_memory_enabled() -> bool:
    return sys.platform == "linux" and settings.switch("TFMINI_SHARED_MEMORY") is not False


def greet(stream: GrpcPipe, holder: str, task: str) -> tuple[Welcome, Pipe]:
    """The dialling side. Returns what the other said of itself, and the pipe for the frames."""
    hello = Hello(protocol_version=PROTOCOL_VERSION, holder=holder, task=task)
    hello.wants_shared_memory = shared_memory_enabled()
    stream.send([hello.SerializeToString()])
    welcome = Welcome.FromString(bytes(stream.receive()))
    if welcome.protocol_version != PROTOCOL_VERSION:
        raise FailedPreconditionError.of(
            f"it speaks version {welcome.protocol_version} of tfmini's protocol, "
            f"and this process version {PROTOCOL_VERSION}",
            "install the same release of tfmini everywhere",
        )
    if not (hello.wants_shared_memory and welcome.socket_id):
        return welcome, stream
    connection = _take_offer(welcome)
    stream.send([Choice(shared_memory=connection is not None).SerializeToString()])
    return welcome, stream if connection is None else SocketPipe(connection, stream)


def read_hello(stream: GrpcPipe) -> Hello:
    return Hello.FromString(bytes(stream.receive()))


def answer(stream: GrpcPipe, hello: Hello, welcome: Welcome) -> Pipe:
    """The dialled side. Returns the pipe for the frames."""
    welcome.protocol_version = PROTOCOL_VERSION
    listener = None
    if hello.wants_shared_memory and shared_memory_enabled():
        listener = _make_offer(welcome)
    stream.send([welcome.SerializeToString()])
    if listener is None:
        return stream
    with listener:
        if not Choice.FromString(bytes(stream.receive())).shared_memory:
            return stream
        return SocketPipe(_accept(listener, welcome.socket_secret), stream)


def _make_offer(welcome: Welcome) -> socket.socket | None:
    socket_id = secrets.token_bytes(_SECRET_BYTES)
    with contextlib.suppress(OSError), contextlib.ExitStack() as unless_made:
        listener = unless_made.enter_context(_new_socket())
        listener.bind(_socket_name(socket_id))
        listener.listen()
        welcome.socket_id, welcome.socket_secret = socket_id, secrets.token_bytes(_SECRET_BYTES)
        unless_made.pop_all()
        return listener
    return None


def _take_offer(welcome: Welcome) -> socket.socket | None:
    with contextlib.suppress(OSError), contextlib.ExitStack() as unless_taken:
        connection = unless_taken.enter_context(_new_socket())
        connection.connect(_socket_name(welcome.socket_id))
        if _is_same_user(connection):
            connection.send(welcome.socket_secret)
            connection.setblocking(True)
            unless_taken.pop_all()
            return connection
    return None


def _accept(listener: socket.socket, secret: bytes) -> socket.socket:
    # The caller has connected and written before it chose, so nothing here has to wait.
    while True:
        connection, _ = listener.accept()
        with contextlib.suppress(OSError):
            connection.setblocking(False)
            proof = connection.recv(_SECRET_BYTES)
            if _is_same_user(connection) and hmac.compare_digest(proof, secret):
                connection.setblocking(True)
                return connection
        connection.close()


def _new_socket() -> socket.socket:
    made = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    made.setblocking(False)
    return made


def _socket_name(socket_id: bytes) -> str:
    # The leading NUL keeps it out of the file system, so a killed task leaves nothing behind.
    return f"\0tfmini-{socket_id.hex()}"


def _is_same_user(connection: socket.socket) -> bool:
    found = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    return bool(_CREDENTIALS.unpack(found)[1] == os.geteuid())
