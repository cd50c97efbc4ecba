"""Unsigned integers in seven-bit groups, the lowest group first."""

from tfmini_core.formats.files import Malformed

MAX_BYTES = 10


def encode(value: int) -> bytes:
    """Returns the shortest encoding of `value`."""
    groups = bytearray()
    while value >= 0x80:
        groups.append(value & 0x7F | 0x80)
        value >>= 7
    groups.append(value)
    return bytes(groups)


def decode(data: bytes, position: int) -> tuple[int, int]:
    """Returns the number that starts at `position`, and the position after it."""
    value = 0
    for index, byte in enumerate(data[position : position + MAX_BYTES]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, position + index + 1
    raise Malformed("a number in it has no end")
