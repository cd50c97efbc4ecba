"""JPEG and PNG, through Pillow, which is an optional dependency."""

import importlib
import io
from typing import Any

import numpy as np

from tfmini_core.dtypes import Array
from tfmini_core.errors import FailedPreconditionError, InvalidArgumentError
from tfmini_core.ir import Node
from tfmini_worker.registry import kernel

_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}


def _pillow() -> Any:
    try:
        return importlib.import_module("PIL.Image")
    except ImportError:
        raise FailedPreconditionError.of(
            "JPEG and PNG need Pillow, which the task that runs this op does not have",
            'run pip install ".[image]" in a clone of tfmini',
        ) from None


@kernel("DecodeJpeg", "DecodePng")
def decode(contents: Array, *, channels: int, node: Node) -> Array:
    """As in TensorFlow, either op reads either format."""
    pillow, data = _pillow(), contents.item()
    try:
        with pillow.open(io.BytesIO(data), formats=["JPEG", "PNG"]) as image:
            if (ratio := node.attrs.get("ratio", 1)) > 1:
                image.draft(None, [max(1, size // ratio) for size in image.size])
            if image.mode.startswith("I"):  # 16 bits of grey, which converting would clip
                image = pillow.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            colours = 1 if image.mode in ("1", "L", "LA") else 3
            channels = channels or colours + image.has_transparency_data
            pixels = np.asarray(image.convert(_MODES[channels]))
    except (OSError, SyntaxError, pillow.DecompressionBombError) as error:
        raise InvalidArgumentError.of(
            f"{len(data)} bytes that begin {data[:8]!r} are not a whole JPEG or PNG ({error})",
            "give the contents of the file, not its name",
        ) from None
    return np.atleast_3d(pixels)


def _encode(pixels: Array, allowed: list[int], **options: Any) -> Array:
    if pixels.shape[2] not in allowed or not pixels.size:
        raise ValueError(
            f"the image must have pixels with {' or '.join(map(str, allowed))} channels, "
            f"but has shape {list(pixels.shape)}"
        )
    file = io.BytesIO()
    _pillow().fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).save(file, **options)
    return np.array(file.getvalue(), object)


@kernel("EncodePng")
def encode_png(pixels: Array, *, compression: int) -> Array:
    return _encode(pixels, list(_MODES), format="PNG", compress_level=compression)


@kernel("EncodeJpeg")
def encode_jpeg(pixels: Array, *, node: Node) -> Array:
    attrs = node.attrs
    if not 0 <= attrs["quality"] <= 100:
        raise ValueError(f"quality must be in [0, 100], but is {attrs['quality']}")
    return _encode(
        pixels,
        {"": [1, 3], "grayscale": [1], "rgb": [3]}[attrs["format"]],
        format="JPEG",
        quality=attrs["quality"],
        progressive=attrs["progressive"],
        optimize=attrs["optimize_size"],
        subsampling="4:2:0" if attrs["chroma_downsampling"] else "4:4:4",
        dpi=(attrs["x_density"], attrs["y_density"]),
    )
