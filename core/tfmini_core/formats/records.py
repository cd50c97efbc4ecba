"""TFRecord files: a sequence of byte strings, each with its length and two checksums.

A record is a u64 length, the length's CRC, the payload and the payload's CRC. Compression, if
any, applies to the whole stream.
"""

import io
import os
import struct
import zlib
from collections.abc import Generator
from typing import BinaryIO, Self

from tfmini_core import errors
from tfmini_core.formats.crc import masked_crc
from tfmini_core.formats.files import Malformed, StrPath, damaged, os_errors, parsing

_KIND = "TFRecord file"
_HEADER = struct.Struct("<QI")
_CRC = struct.Struct("<I")
_WINDOW_BITS = {"ZLIB": zlib.MAX_WBITS, "GZIP": zlib.MAX_WBITS + 16}
_BUFFER_BYTES = 1 << 18
_PIECE_BYTES = 1 << 24


class _CutShort(Malformed):
    """The file ends inside a record."""


def frame(payload: bytes) -> bytes:
    """Returns `payload` as one uncompressed record."""
    length = len(payload).to_bytes(8, "little")
    return b"".join(
        (length, _CRC.pack(masked_crc(length)), payload, _CRC.pack(masked_crc(payload)))
    )


class RecordWriter:
    """Writes a new TFRecord file. `compression` is "", "GZIP" or "ZLIB"; `level` is zlib's."""

    def __init__(self, path: StrPath, compression: str = "", level: int = -1) -> None:
        _check_compression(compression)
        self.path = os.fspath(path)
        self._deflater = (
            zlib.compressobj(level, wbits=_WINDOW_BITS[compression]) if compression else None
        )
        with os_errors("write", path):
            self._file = open(path, "wb", buffering=_BUFFER_BYTES)  # noqa: SIM115

    def write(self, payload: bytes) -> None:
        """Appends one record."""
        self._check_open()
        record = frame(payload)
        with os_errors("write", self.path):
            self._file.write(self._deflater.compress(record) if self._deflater else record)

    def flush(self) -> None:
        """Makes the records so far visible to readers."""
        self._check_open()
        with os_errors("write", self.path):
            if self._deflater:
                self._file.write(self._deflater.flush(zlib.Z_SYNC_FLUSH))
            self._file.flush()

    def close(self) -> None:
        """Completes the file. Closing again does nothing."""
        if self._file.closed:
            return
        with os_errors("write", self.path), self._file:
            if self._deflater:
                self._file.write(self._deflater.flush())

    def _check_open(self) -> None:
        if self._file.closed:
            raise errors.FailedPreconditionError.of(
                f"the writer of '{self.path}' is closed", fix="close it after the last write"
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __del__(self) -> None:
        # Scripts often leave the writer open, and a compressed stream needs its ending.
        if hasattr(self, "_file"):
            self.close()


def read_records(
    path: StrPath, compression: str = "", *, allow_unfinished: bool = False
) -> Generator[bytes, None, None]:
    """Yields each record's payload, and raises DataLossError on reaching any damage.

    With `allow_unfinished`, a last record that is only partly there ends the file quietly, as
    suits a file whose writer is still at work or was killed.
    """
    _check_compression(compression)
    with parsing(path, _KIND), io.BufferedReader(io.FileIO(path), _BUFFER_BYTES) as file:
        found = _compression_of(file.peek(_HEADER.size)[: _HEADER.size])
        if found not in (None, compression):
            cause = f"it is {_describe(found)}, but was opened as {_describe(compression)}"
            raise damaged(path, _KIND, cause, fix=f"pass compression_type={found!r}")
        stream = io.BufferedReader(_Inflater(file, compression)) if compression else file
        try:
            yield from _payloads(stream)
        except _CutShort:
            if not allow_unfinished:
                raise


def detect_compression(path: StrPath) -> str | None:
    """Returns the compression that the file's first bytes suggest, or None if they fit none."""
    with os_errors("read", path), open(path, "rb") as file:
        return _compression_of(file.read(_HEADER.size))


def _payloads(stream: BinaryIO) -> Generator[bytes, None, None]:
    offset = 0
    while header := stream.read(_HEADER.size):
        if len(header) < _HEADER.size:
            raise _CutShort(f"it is cut short in the record at byte {offset}")
        length, length_crc = _HEADER.unpack(header)
        if masked_crc(header[:8]) != length_crc:
            raise Malformed(f"the length of the record at byte {offset} fails its checksum")
        payload = _read_up_to(stream, length)
        footer = stream.read(_CRC.size)
        if len(payload) < length or len(footer) < _CRC.size:
            raise _CutShort(f"it is cut short in the record at byte {offset}")
        if _CRC.pack(masked_crc(payload)) != footer:
            raise Malformed(f"the record at byte {offset} fails its checksum")
        yield payload
        offset += _HEADER.size + length + _CRC.size


def _read_up_to(stream: BinaryIO, length: int) -> bytes:
    """Reads in pieces, so that memory follows the bytes that exist and not the length claimed."""
    pieces = []
    while length and (piece := stream.read(min(length, _PIECE_BYTES))):
        pieces.append(piece)
        length -= len(piece)
    return b"".join(pieces)


class _Inflater(io.RawIOBase):
    """The decompressed bytes of a file, which may be several compressed streams end to end."""

    def __init__(self, file: BinaryIO, compression: str) -> None:
        self._file = file
        self._compression = compression
        self._stream = zlib.decompressobj(_WINDOW_BITS[compression])
        self._begun = False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        while True:
            left_over = (
                self._stream.unused_data if self._stream.eof else self._stream.unconsumed_tail
            )
            packed = left_over or self._file.read(_BUFFER_BYTES)
            if not packed and (self._stream.eof or not self._begun):
                return 0
            if self._stream.eof:
                self._stream = zlib.decompressobj(_WINDOW_BITS[self._compression])
            self._begun = True
            try:
                data = self._stream.decompress(packed, len(buffer))
            except zlib.error as error:
                raise Malformed(f"its {self._compression} stream is damaged ({error})") from None
            if data:
                buffer[: len(data)] = data
                return len(data)
            if not packed and not self._stream.eof:
                raise _CutShort(f"its {self._compression} stream is cut short")


def _compression_of(start: bytes) -> str | None:
    if len(start) < _HEADER.size:
        return None
    # The checksum comes first, since a record's length can look like either magic number.
    if masked_crc(start[:8]) == _HEADER.unpack(start)[1]:
        return ""
    if start.startswith(b"\x1f\x8b\x08"):
        return "GZIP"
    if start[0] == 0x78 and int.from_bytes(start[:2], "big") % 31 == 0:
        return "ZLIB"
    return None


def _describe(compression: str) -> str:
    return f"{compression}-compressed" if compression else "uncompressed"


def _check_compression(compression: str) -> None:
    if compression and compression not in _WINDOW_BITS:
        raise errors.InvalidArgumentError.of(
            f"unknown compression type {compression!r}", fix="use '', 'GZIP' or 'ZLIB'"
        )
