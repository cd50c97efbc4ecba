"""The two things that a link's packets travel through: a gRPC stream, or a Unix socket.

Sending never blocks, and takes a whole frame or nothing, so neither a frozen peer nor a Ctrl-C can
leave half of one behind. One thread receives.
"""

from __future__ import annotations

import contextlib
import functools
import os
import socket
import threading
from array import array
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from queue import SimpleQueue
from typing import Protocol, TypeAlias

import grpc
import numpy as np

from tfmini_core.errors import UnavailableError
from tfmini_core.formats import varint
from tfmini_core.rpc.endpoints import error_from_grpc
from tfmini_core.rpc.shared_memory import Segment
from tfmini_core.system import threads

Bytes: TypeAlias = bytes | memoryview

GRPC_PACKET_BYTES = 1 << 20
SOCKET_PACKET_BYTES = 1 << 16

_MMAP_THRESHOLD_BYTES = 16 << 20
_DATA_TAG = b"\x0a"  # of `Packet.data`, encoded here because protobuf would copy twice more


class Pipe(Protocol):
    def send(self, parts: Sequence[Bytes], segment: Segment | None = None) -> None:
        """Queues one frame, whose parts must not change. A `segment`'s descriptor goes with it."""

    def receive(self) -> memoryview:
        """The next packet, which is good until the next call. Raises once the pipe has broken."""

    def take_descriptor(self) -> int | None:
        """The descriptor that came with the last packet. The caller closes it."""

    def close(self) -> None:
        """Breaks the pipe, on both sides."""


@functools.cache
def _raise_mmap_threshold() -> None:
    """Has glibc's malloc reuse the memory of packets, whose page faults cost more than the wire.

    It hands a freed block back to the kernel unless it has seen a larger one freed before (see
    M_MMAP_THRESHOLD in mallopt(3)). This block is never touched, so it takes no memory.
    """
    np.empty(_MMAP_THRESHOLD_BYTES, np.uint8)


class GrpcPipe:
    def __init__(self) -> None:
        _raise_mmap_threshold()
        self._frames: SimpleQueue[Sequence[Bytes] | None] = SimpleQueue()
        self._incoming: Iterator[bytes] = iter(())
        self._hang_up: Callable[[], object] = lambda: None
        self._closed = False

    def attach(self, incoming: Iterator[bytes], hang_up: Callable[[], object]) -> None:
        self._incoming, self._hang_up = incoming, hang_up

    def outgoing(self) -> Iterator[bytes]:
        """What gRPC is to write."""
        while (frame := self._frames.get()) is not None:
            packets = _packets(frame, GRPC_PACKET_BYTES)
            del frame  # it may borrow a variable's buffer, which the next update would then copy
            while message := _as_message(next(packets, None)):
                yield message

    def send(self, parts: Sequence[Bytes], segment: Segment | None = None) -> None:
        if not self._closed:
            self._frames.put(parts)

    def receive(self) -> memoryview:
        try:
            message = next(self._incoming)
        except StopIteration:
            raise UnavailableError.of("it closed the connection") from None
        except grpc.RpcError as error:
            raise error_from_grpc(error) from None
        if not message:
            return memoryview(message)
        size, start = varint.decode(message, 1)
        if not message.startswith(_DATA_TAG) or start + size != len(message):
            raise ValueError("a packet is malformed")
        return memoryview(message)[start:]

    def take_descriptor(self) -> None:
        return None

    def close(self) -> None:
        self._closed = True
        self._frames.put(None)
        self._hang_up()


class SocketPipe:
    """A SEQPACKET socket. It lives as long as `keepalive`, whose pings notice a frozen peer."""

    def __init__(self, connection: socket.socket, keepalive: GrpcPipe) -> None:
        self._socket = connection
        self._keepalive = keepalive
        self._buffer = memoryview(bytearray(SOCKET_PACKET_BYTES))
        self._descriptors = array("i")
        self._lock = threading.Lock()
        self._draining = threading.Lock()
        self._backlog: deque[tuple[Sequence[Bytes], Segment | None]] = deque()

    def send(self, parts: Sequence[Bytes], segment: Segment | None = None) -> None:
        with self._lock:
            if not self._backlog and sum(map(len, parts)) <= SOCKET_PACKET_BYTES:
                try:
                    self._write(parts, segment, socket.MSG_DONTWAIT)
                    return
                except BlockingIOError:
                    pass
                except OSError:
                    self.close()
                    return
            self._backlog.append((parts, segment))
            # A thread that is writing an earlier frame will go on to this one.
            is_being_drained = len(self._backlog) > 1 and self._draining.locked()
        if not is_being_drained:
            threads.spawn(self._drain)

    def receive(self) -> memoryview:
        self._drop_descriptors()
        try:
            size, rights, _, _ = self._socket.recvmsg_into(
                [self._buffer], socket.CMSG_SPACE(4), socket.MSG_CMSG_CLOEXEC
            )
        except OSError:
            size = 0
        if not size:
            raise UnavailableError.of("it closed the connection")
        for _, _, data in rights:
            self._descriptors.frombytes(data)
        return self._buffer[:size]

    def take_descriptor(self) -> int | None:
        return self._descriptors.pop() if self._descriptors else None

    def close(self) -> None:
        # Only `__del__` closes the socket: a thread may still be using its descriptor, whose number
        # the kernel would give to the next file that is opened.
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._keepalive.close()

    def __del__(self) -> None:
        self._drop_descriptors()
        self._socket.close()

    def _drop_descriptors(self) -> None:
        while self._descriptors:
            os.close(self._descriptors.pop())

    def _write(self, parts: Sequence[Bytes], segment: Segment | None, flags: int = 0) -> None:
        rights = []
        if segment is not None:
            rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array("i", [segment.descriptor]))]
        self._socket.sendmsg([b"".join(parts)], rights, flags | socket.MSG_NOSIGNAL)

    def _drain(self) -> None:
        with self._draining:
            while self._backlog:
                try:
                    self._write_frame(*self._backlog[0])
                except OSError:
                    self.close()
                with self._lock:
                    self._backlog.popleft()  # only now, or `send` could cut into the frame

    def _write_frame(self, parts: Sequence[Bytes], segment: Segment | None) -> None:
        for packet in _packets(parts, SOCKET_PACKET_BYTES):
            self._write(packet, segment)
            segment = None


def _packets(parts: Sequence[Bytes], limit: int) -> Iterator[list[Bytes]]:
    """The same bytes, in groups of `limit`, without a copy."""
    packet: list[Bytes] = []
    room = limit
    for part in parts:
        rest = memoryview(part)
        while len(rest) > room:
            yield [*packet, rest[:room]]
            packet, rest, room = [], rest[room:], limit
        packet.append(rest)
        room -= len(rest)
    yield packet


def _as_message(packet: list[Bytes] | None) -> bytes:
    if packet is None:
        return b""
    return b"".join([_DATA_TAG, varint.encode(sum(map(len, packet))), *packet])
