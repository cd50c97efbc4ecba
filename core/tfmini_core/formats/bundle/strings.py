"""The bytes of a string tensor: varint lengths, a checksum of the lengths, then the strings.

Both that checksum and the entry's cover the lengths as fixed-width integers, not as stored.
"""

import struct
from collections.abc import Sequence

from tfmini_core.formats import crc, varint
from tfmini_core.formats.files import Malformed


def encode_lengths(lengths: Sequence[int]) -> tuple[bytes, int]:
    """Returns what comes before the strings, and the entry's CRC up to there."""
    check, checksum = _checksums(lengths)
    return b"".join(map(varint.encode, lengths)) + check, checksum


def decode_lengths(data: bytes, count: int) -> tuple[list[int], int, int]:
    """Returns `count` lengths, the position of the first string, and the entry's CRC up to it."""
    lengths = []
    position = 0
    for _ in range(count):
        length, position = varint.decode(data, position)
        if length >> 63:
            raise Malformed("a string's length is impossible")
        lengths.append(length)
    check, checksum = _checksums(lengths)
    if not data.startswith(check, position):
        raise Malformed("the lengths of its strings fail their checksum")
    return lengths, position + len(check), checksum


def _checksums(lengths: Sequence[int]) -> tuple[bytes, int]:
    fixed = b"".join(length.to_bytes(8 if length >> 32 else 4, "little") for length in lengths)
    checksum = crc.extend(0, fixed)
    check = struct.pack("<I", crc.mask(checksum))
    return check, crc.extend(checksum, check)
