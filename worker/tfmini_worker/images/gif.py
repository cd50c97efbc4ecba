"""GIF. As in TensorFlow, each frame is drawn over the one before, and the first over black."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tfmini_core.dtypes import Array
from tfmini_worker.images.common import check_size, library

SIGNATURE = b"GIF8"

_SCREEN_FLAGS, _FIRST_PALETTE = 10, 13  # where they are in the file
_FRAME = struct.Struct("<4HB")
_FRAME_CONTROL = b"!\xf9"
_HAS_PALETTE, _IS_INTERLACED, _HAS_TRANSPARENCY = 0x80, 0x40, 0x01


class _Frame(NamedTuple):
    left: int
    top: int
    width: int
    height: int
    is_interlaced: bool
    palette: bytes
    transparent: int  # an index, or -1
    packed: bytes  # the size of its LZW codes, and then their blocks


def decode(data: bytes) -> Array:
    """`[frames, height, width, 3]`, as large as the largest frame."""
    frames = list(_frames(data))
    if not frames:
        raise ValueError("it has no frame")
    height, width = max(each.height for each in frames), max(each.width for each in frames)
    check_size(len(frames), height, width)
    pixels = np.zeros((len(frames), height, width, 3), np.uint8)
    for number, frame in enumerate(frames):
        if number:
            pixels[number] = pixels[number - 1]
        _draw(frame, pixels[number, frame.top :, frame.left :][: frame.height, : frame.width])
    return pixels


def _draw(frame: _Frame, area: Array) -> None:
    if not frame.palette:
        raise ValueError("it has no palette")
    size, options = (frame.width, frame.height), (frame.packed[0], frame.is_interlaced)
    image = library("PIL.Image").frombytes("P", size, frame.packed[1:], "gif", *options)
    indices = np.asarray(image)[: area.shape[0], : area.shape[1]]
    colours = np.frombuffer(frame.palette.ljust(256 * 3, b"\0"), np.uint8).reshape(256, 3)
    is_drawn = indices != frame.transparent
    area[is_drawn] = colours[indices[is_drawn]]


def _frames(data: bytes) -> Iterator[_Frame]:
    shared, start = _palette(data, _FIRST_PALETTE, data[_SCREEN_FLAGS])
    transparent = -1
    while (kind := data[start : start + 1]) not in (b";", b""):  # some writers omit the trailer
        if kind == b"!":
            if data.startswith(_FRAME_CONTROL, start):
                transparent = data[start + 6] if data[start + 3] & _HAS_TRANSPARENCY else -1
            start = _after_blocks(data, start + 2)
        elif kind == b",":
            left, top, width, height, flags = _FRAME.unpack_from(data, start + 1)
            own, codes = _palette(data, start + 1 + _FRAME.size, flags)
            start = _after_blocks(data, codes + 1)
            content = bool(flags & _IS_INTERLACED), own or shared, transparent, data[codes:start]
            yield _Frame(left, top, width, height, *content)
            transparent = -1
        else:
            raise ValueError(f"byte {start} begins no block")


def _palette(data: bytes, start: int, flags: int) -> tuple[bytes, int]:
    """The colours at `start`, if the flags announce any, and where they end."""
    end = start + (3 * 2 ** ((flags & 7) + 1) if flags & _HAS_PALETTE else 0)
    return data[start:end], end


def _after_blocks(data: bytes, start: int) -> int:
    while length := data[start]:
        start += 1 + length
    return start + 1
