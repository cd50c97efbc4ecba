"""BMP, in the forms that TensorFlow reads: uncompressed, with 8, 24 or 32 bits a pixel."""

import struct

import numpy as np

from tfmini_core.dtypes import Array
from tfmini_worker.images.common import check_size

SIGNATURE = b"BM"

_HEADER = struct.Struct("<10xIIii2xHI")
_FILE_HEADER_BYTES, _MASKS_START = 14, 54
_UNCOMPRESSED, _BIT_FIELDS = 0, 3
_BGR_MASKS = struct.pack("<3I", 0xFF0000, 0xFF00, 0xFF)


def decode(data: bytes, channels: int) -> Array:
    """An 8-bit file has one channel, of its stored numbers. Asking for more applies its palette."""
    start, header_bytes, width, height, bits, compression = _HEADER.unpack_from(data)
    has_usual_masks = compression == _BIT_FIELDS and data.startswith(_BGR_MASKS, _MASKS_START)
    if bits not in (8, 24, 32) or not (compression == _UNCOMPRESSED or has_usual_masks):
        raise ValueError("only uncompressed files of 8, 24 or 32 bits a pixel can be read")
    check_size(abs(height), width)
    count = bits // 8
    row_bytes = (width * count + 3) // 4 * 4
    if start + (abs(height) - 1) * row_bytes + width * count > len(data):
        raise ValueError("it is cut short")
    stored = np.ndarray((abs(height), width, count), np.uint8, data, start, (row_bytes, count, 1))
    stored = stored[::-1] if height > 0 else stored
    channels = channels or count
    if channels == 1:
        if count > 1:
            raise ValueError("it is in colour, so channels must be 0, 3 or 4")
        return stored.copy()
    if count == 1:
        palette = data[_FILE_HEADER_BYTES + header_bytes : start].ljust(1024, b"\0")
        stored = np.frombuffer(palette, np.uint8, 1024).reshape(256, 4)[stored[..., 0], :3]
    pixels = np.full((abs(height), width, channels), 255, np.uint8)
    pixels[..., :3] = stored[..., 2::-1]
    if channels == count == 4:
        pixels[..., 3] = stored[..., 3]
    return pixels
