"""PNG, in every colour type and depth. Encoding needs no library."""

import struct
import zlib
from collections import defaultdict

import numpy as np

from tfmini_core.dtypes import Array
from tfmini_worker.images.common import check_size, library

SIGNATURE = b"\x89PNG\r\n\x1a\n"

_HEADER = struct.Struct(">IIBBxxB")
_GREY, _RGB, _PALETTE, _GREY_ALPHA, _RGB_ALPHA = 0, 2, 3, 4, 6
_COLOUR_TYPES = {1: _GREY, 2: _GREY_ALPHA, 3: _RGB, 4: _RGB_ALPHA}  # by the number of channels
_CHANNELS = {_PALETTE: 1} | {kind: count for count, kind in _COLOUR_TYPES.items()}
_DEPTHS = {_GREY: (1, 2, 4, 8, 16), _PALETTE: (1, 2, 4, 8)}  # the others have 8 or 16 bits
_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}  # Pillow's, by the bytes in a pixel
_LUMA = np.array([9797, 19234, 3737])  # 0.299, 0.587 and 0.114, in libpng's 15 bits
_SRGB_GAMMA = 0.45455


def decode(data: bytes, channels: int) -> Array:
    """Pixels of uint16 if the file has 16 bits, or else of uint8."""
    chunks = _chunks(data)
    width, height, depth, kind, interlace = _HEADER.unpack(chunks[b"IHDR"])
    check_size(height, width)
    if kind not in _CHANNELS or depth not in _DEPTHS.get(kind, (8, 16)):
        raise ValueError(f"there is no colour type {kind} of {depth} bits")
    samples = _samples(chunks[b"IDAT"], (width, height), depth, _CHANNELS[kind], interlace)
    transparent, opaque = chunks[b"tRNS"], np.iinfo(samples.dtype).max
    if kind == _PALETTE:
        samples = _palette(chunks[b"PLTE"], transparent)[samples[..., 0]]
    count = samples.shape[2]
    channels = channels or count
    colour = samples[..., : 1 if count < 3 else 3]
    if kind == _GREY and depth < 8:
        colour = colour * (255 // (2**depth - 1))
    if channels < 3 <= count:
        colour = _grey(colour, _gamma(chunks))
    elif count < 3 <= channels:
        colour = colour.repeat(3, 2)
    if channels in (1, 3):
        return colour
    if count in (2, 4):
        alpha = samples[..., -1:]
    elif len(transparent) == 2 * count:  # it names the one colour that is clear
        alpha = opaque * (samples != np.frombuffer(transparent, ">u2")).any(2, keepdims=True)
    else:
        alpha = np.full((height, width, 1), opaque)
    return np.concatenate([colour, alpha.astype(colour.dtype)], 2)


def _chunks(data: bytes) -> dict[bytes, bytes]:
    """The content of each kind of chunk, which is empty for those that the file lacks."""
    found: dict[bytes, list[bytes]] = defaultdict(list)
    start = len(SIGNATURE)
    while b"IEND" not in found:
        end = start + 8 + int.from_bytes(data[start : start + 4])
        if end + 4 > len(data):
            raise ValueError("it is cut short")
        kind, content = data[start + 4 : start + 8], data[start + 8 : end]
        if _checksum(kind, content) == data[end : end + 4]:
            found[kind].append(content)
        elif not kind[:1].islower():  # a small letter marks a chunk that one can do without
            raise ValueError(f"its chunk {kind!r} fails its checksum")
        start = end + 4
    return defaultdict(bytes, {kind: b"".join(parts) for kind, parts in found.items()})


def _checksum(kind: bytes, content: bytes) -> bytes:
    return zlib.crc32(content, zlib.crc32(kind)).to_bytes(4)


def _samples(packed: bytes, size: tuple[int, int], depth: int, count: int, interlace: int) -> Array:
    """The numbers as they are stored, `count` for each pixel."""

    def unpack(mode: str, layout: str) -> Array:
        image = library("PIL.Image").frombytes(mode, size, packed, "zip", layout, interlace)
        return np.atleast_3d(np.asarray(image))

    if depth < 8:
        return unpack("P", f"P;{depth}")
    if mode := _MODES.get(count * depth // 8):
        stored = unpack(mode, mode)
        return stored if depth == 8 else stored.view(">u2").astype(np.uint16)
    # Pillow's pixels have four bytes at most, so it gives the high and the low ones in turn.
    high, low = (unpack(_MODES[count], f"{_MODES[count]};16{end}") for end in "BL")
    samples: Array = high.astype(np.uint16) << 8 | low
    return samples


def _palette(colours: bytes, alphas: bytes) -> Array:
    if not colours:
        raise ValueError("it has no palette")
    channels = [colours[start::3].ljust(256, b"\0") for start in range(3)]
    if alphas:
        channels.append(alphas.ljust(256, b"\xff"))
    return np.stack([np.frombuffer(channel, np.uint8, 256) for channel in channels], 1)


def _gamma(chunks: dict[bytes, bytes]) -> float:
    return _SRGB_GAMMA if chunks[b"sRGB"] else int.from_bytes(chunks[b"gAMA"]) / 1e5 or 1


def _grey(colour: Array, gamma: float) -> Array:
    """Rounds as libpng does, which mixes in linear light if the file gives its gamma."""
    white, half = np.iinfo(colour.dtype).max, 1 << 14
    if abs(gamma - 1) <= 0.05:
        grey = colour @ _LUMA + (half if white > 255 else 0) >> 15
    else:
        levels = np.arange(white + 1) / white
        to_light, from_light = (np.rint(white * levels**g).astype(int) for g in (1 / gamma, gamma))
        mixed = from_light[to_light[colour] @ _LUMA + half >> 15]
        grey = np.where(np.ptp(colour, 2), mixed, colour[..., 0])
    result: Array = grey.astype(colour.dtype)[..., None]
    return result


def encode(pixels: Array, compression: int = -1) -> bytes:
    """The file for pixels of uint8 or uint16, with 1 to 4 channels."""
    height, width, channels = pixels.shape
    stored = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder(">")).view(np.uint8)
    chunks = {
        b"IHDR": _HEADER.pack(width, height, 8 * pixels.itemsize, _COLOUR_TYPES[channels], 0),
        b"IDAT": zlib.compress(_filtered(stored).tobytes(), compression),
        b"IEND": b"",
    }
    return SIGNATURE + b"".join(
        len(content).to_bytes(4) + kind + content + _checksum(kind, content)
        for kind, content in chunks.items()
    )


def _filtered(stored: Array) -> Array:
    """Each row after the number of the filter, None, Sub or Up, that leaves the least of it."""
    differences = (np.diff(stored, axis=axis, prepend=np.uint8(0)) for axis in (1, 0))
    rows = np.stack([stored, *differences]).reshape(3, len(stored), -1)
    best = np.minimum(rows, -rows).sum(2).argmin(0)
    return np.column_stack([best.astype(np.uint8), rows[best, np.arange(len(stored))]])
