"""Reading GZIP and ZLIB files as streams, even while they are being written."""

import io
import zlib
from typing import BinaryIO

from tfmini_core import errors
from tfmini_core.formats.files import Malformed

WINDOW_BITS = {"ZLIB": zlib.MAX_WBITS, "GZIP": zlib.MAX_WBITS + 16}

_BUFFER_BYTES = 1 << 18
_PIECE_BYTES = 1 << 24
_SYNC_FLUSH = b"\0\0\xff\xff"  # how a stream ends that has been flushed and not closed


def check_compression(compression: str) -> None:
    if compression and compression not in WINDOW_BITS:
        raise errors.InvalidArgumentError.of(
            f"unknown compression type {compression!r}", fix="use '', 'GZIP' or 'ZLIB'"
        )


def decompressed(file: BinaryIO, compression: str, *, check_end: bool = True) -> BinaryIO:
    """The content of `file`. Reading it raises Malformed at any damage.

    With `check_end`, so does reaching an end at which the writer neither flushed nor closed.
    """
    check_compression(compression)
    if not compression:
        return file
    return io.BufferedReader(_Inflater(file, compression, check_end), _BUFFER_BYTES)


def read_up_to(stream: BinaryIO, length: int) -> bytes:
    """Reads in pieces, so that memory follows the bytes that exist and not the length claimed."""
    if length <= _PIECE_BYTES:
        return stream.read(length)
    pieces = []
    while length and (piece := stream.read(min(length, _PIECE_BYTES))):
        pieces.append(piece)
        length -= len(piece)
    return b"".join(pieces)


class _Inflater(io.RawIOBase):
    """The decompressed bytes of a file, which may be several compressed streams end to end."""

    def __init__(self, file: BinaryIO, compression: str, check_end: bool) -> None:
        self._file = file
        self._compression = compression
        self._check_end = check_end
        self._stream = zlib.decompressobj(WINDOW_BITS[compression])
        self._last_bytes = _SYNC_FLUSH  # so that an empty file counts as flushed, not as cut short

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        while True:
            packed = self._packed()
            if self._stream.eof:
                if not packed:
                    return 0
                self._stream = zlib.decompressobj(WINDOW_BITS[self._compression])
            try:
                data = self._stream.decompress(packed, len(buffer))
            except zlib.error as error:
                raise Malformed(f"its {self._compression} stream is damaged ({error})") from None
            if data:
                buffer[: len(data)] = data
                return len(data)
            if not packed and not self._stream.eof:
                if self._check_end and self._last_bytes != _SYNC_FLUSH:
                    raise Malformed(f"its {self._compression} stream is cut short")
                return 0

    def _packed(self) -> bytes:
        """The next compressed bytes, less the zeros with which archivers pad a finished stream."""
        if not self._stream.eof:
            return self._stream.unconsumed_tail or self._read()
        packed = self._stream.unused_data.lstrip(b"\0")
        while not packed and (more := self._read()):
            packed = more.lstrip(b"\0")
        return packed

    def _read(self) -> bytes:
        packed = self._file.read(_BUFFER_BYTES)
        self._last_bytes = (self._last_bytes + packed[-4:])[-4:]
        return packed
