"""JPEG, PNG, GIF and BMP files. The task that runs these ops needs the `image` extra.

With `channels=0`, pixels have as many channels as their file.
"""

from typing import Any

from tfmini.framework.build import TensorLike, build_op, convert_to_tensor, op_scope
from tfmini.framework.gradient_rules import no_gradient
from tfmini.framework.tensor import Tensor
from tfmini.library.image.colour import convert_image_dtype
from tfmini.library.text.strings import substr
from tfmini.ops.dense import math
from tfmini.ops.dense.random import random_uniform
from tfmini_core.dtypes import as_dtype, float32, int32, uint8, uint16

__all__ = [
    "adjust_jpeg_quality",
    "decode_and_crop_jpeg",
    "decode_bmp",
    "decode_gif",
    "decode_image",
    "decode_jpeg",
    "decode_png",
    "encode_jpeg",
    "encode_png",
    "extract_jpeg_shape",
    "is_jpeg",
    "random_jpeg_quality",
]

no_gradient("DecodeAndCropJpeg", "DecodeBmp", "DecodeGif", "DecodeImage", "DecodeJpeg", "DecodePng")
no_gradient("EncodeJpeg", "EncodeJpegVariableQuality", "EncodePng", "ExtractJpegShape")


def decode_jpeg(
    contents: TensorLike,
    channels: int = 0,
    ratio: int = 1,
    fancy_upscaling: bool = True,
    try_recover_truncated: bool = False,
    acceptable_fraction: float = 1,
    dct_method: str = "",
    name: str | None = None,
) -> Tensor:
    """A file's uint8 pixels, `ratio` times smaller.

    If the file is cut short, `try_recover_truncated` makes the rest grey. Without it the rest is
    black, provided that `acceptable_fraction` of the rows are there.
    """
    return build_op(
        "DecodeJpeg",
        contents,
        channels=channels,
        ratio=ratio,
        fancy_upscaling=fancy_upscaling,
        try_recover_truncated=try_recover_truncated,
        acceptable_fraction=acceptable_fraction,
        dct_method=dct_method,
        name=name,
    )


def decode_and_crop_jpeg(
    contents: TensorLike,
    crop_window: TensorLike,
    channels: int = 0,
    ratio: int = 1,
    fancy_upscaling: bool = True,
    try_recover_truncated: bool = False,
    acceptable_fraction: float = 1,
    dct_method: str = "",
    name: str | None = None,
) -> Tensor:
    """The window `[top, left, height, width]` of what `decode_jpeg` gives."""
    return build_op(
        "DecodeAndCropJpeg",
        contents,
        crop_window,
        channels=channels,
        ratio=ratio,
        fancy_upscaling=fancy_upscaling,
        try_recover_truncated=try_recover_truncated,
        acceptable_fraction=acceptable_fraction,
        dct_method=dct_method,
        name=name,
    )


def decode_png(
    contents: TensorLike, channels: int = 0, dtype: Any = None, name: str | None = None
) -> Tensor:
    """A file's pixels, as uint8 or uint16."""
    return build_op("DecodePng", contents, channels=channels, dtype=dtype, name=name)


def decode_bmp(contents: TensorLike, channels: int = 0, name: str | None = None) -> Tensor:
    """A file's uint8 pixels."""
    return build_op("DecodeBmp", contents, channels=channels, name=name)


def decode_gif(contents: TensorLike, name: str | None = None) -> Tensor:
    """A file's uint8 pixels, as `[frames, height, width, 3]`."""
    return build_op("DecodeGif", contents, name=name)


def decode_image(
    contents: TensorLike,
    channels: int | None = None,
    dtype: Any = uint8,
    name: str | None = None,
    expand_animations: bool = True,
) -> Tensor:
    """The pixels of a file in any of the formats, scaled to `dtype`.

    A GIF gives all of its frames, so the rank is not known, unless `expand_animations` is false.
    """
    dtype = as_dtype(dtype)
    direct = float32 if dtype.is_floating else uint8 if dtype is uint8 else uint16
    with op_scope(name, "decode_image", [contents]):
        pixels = build_op(
            "DecodeImage",
            contents,
            channels=channels,
            dtype=direct,
            expand_animations=expand_animations,
        )
        return pixels if dtype is direct else convert_image_dtype(pixels, dtype)


def is_jpeg(contents: TensorLike, name: str | None = None) -> Tensor:
    """Whether the bytes begin as a JPEG does."""
    with op_scope(name, "is_jpeg", [contents]) as scope:
        return math.equal(substr(contents, 0, 3), b"\xff\xd8\xff", name=scope)


def extract_jpeg_shape(
    contents: TensorLike, output_type: Any = int32, name: str | None = None
) -> Tensor:
    """`[height, width, channels]`, from the file's header alone."""
    return build_op("ExtractJpegShape", contents, output_type=output_type, name=name)


def encode_jpeg(
    image: TensorLike,
    format: str = "",
    quality: int = 95,
    progressive: bool = False,
    optimize_size: bool = False,
    chroma_downsampling: bool = True,
    density_unit: str = "in",
    x_density: int = 300,
    y_density: int = 300,
    xmp_metadata: str = "",
    name: str | None = None,
) -> Tensor:
    """The bytes of a JPEG file."""
    return build_op(
        "EncodeJpeg",
        image,
        format=format,
        quality=quality,
        progressive=progressive,
        optimize_size=optimize_size,
        chroma_downsampling=chroma_downsampling,
        density_unit=density_unit,
        x_density=x_density,
        y_density=y_density,
        xmp_metadata=xmp_metadata,
        name=name,
    )


def encode_png(image: TensorLike, compression: int = -1, name: str | None = None) -> Tensor:
    """The bytes of a PNG file, with the depth of `image`, which is uint8 or uint16."""
    return build_op("EncodePng", image, compression=compression, name=name)


def adjust_jpeg_quality(
    image: TensorLike, jpeg_quality: TensorLike, name: str | None = None
) -> Tensor:
    """The image as a JPEG of this quality, from 0 to 100, would give it back."""
    with op_scope(name, "adjust_jpeg_quality", [image]):
        x = convert_to_tensor(image, name="image")
        pixels = convert_image_dtype(x, uint8, saturate=True)
        contents = build_op("EncodeJpegVariableQuality", pixels, jpeg_quality)
        channels = x.static_shape[-1] if x.static_shape else None
        return convert_image_dtype(decode_jpeg(contents, channels or 0), x.dtype.base_dtype)


def random_jpeg_quality(
    image: TensorLike, min_jpeg_quality: int, max_jpeg_quality: int, seed: int | None = None
) -> Tensor:
    """`adjust_jpeg_quality` with a quality from the minimum up to, but not at, the maximum."""
    if not 0 <= min_jpeg_quality < max_jpeg_quality <= 100:
        raise ValueError(
            f"the qualities must rise within [0, 100], not {min_jpeg_quality} to {max_jpeg_quality}"
        )
    quality = random_uniform([], min_jpeg_quality, max_jpeg_quality, int32, seed)
    return adjust_jpeg_quality(image, quality)
