"""JPEG and PNG. The task that runs these ops needs the `image` extra."""

from typing import Any

from tfmini.framework.build import TensorLike, build_op
from tfmini.framework.gradient_rules import no_gradient
from tfmini.framework.tensor import Tensor
from tfmini.image.colour import convert_image_dtype
from tfmini_core.dtypes import uint8

__all__ = ["decode_image", "decode_jpeg", "decode_png", "encode_jpeg", "encode_png"]

no_gradient("DecodeJpeg", "DecodePng", "EncodeJpeg", "EncodePng")


def decode_jpeg(
    contents: TensorLike,
    channels: int = 0,
    ratio: int = 1,
    *,
    dct_method: str = "",
    name: str | None = None,
) -> Tensor:
    """A file's uint8 pixels, `ratio` times smaller. The accurate DCT is always the one used."""
    return build_op(
        "DecodeJpeg", contents, channels=channels, ratio=ratio, dct_method=dct_method, name=name
    )


def decode_png(
    contents: TensorLike, channels: int = 0, dtype: Any = None, name: str | None = None
) -> Tensor:
    """A file's uint8 pixels. With `channels=0` they have as many channels as the file."""
    return build_op("DecodePng", contents, channels=channels, dtype=dtype, name=name)


def decode_image(
    contents: TensorLike, channels: int | None = None, dtype: Any = uint8, name: str | None = None
) -> Tensor:
    """The pixels of a JPEG or a PNG, whichever it is, scaled to `dtype`."""
    # In TensorFlow too, DecodePng reads either format.
    pixels = decode_png(contents, channels or 0, name=name or "decode_image")
    return convert_image_dtype(pixels, dtype)


def encode_jpeg(
    image: TensorLike,
    format: str = "",
    quality: int = 95,
    progressive: bool = False,
    optimize_size: bool = False,
    chroma_downsampling: bool = True,
    *,
    x_density: int = 300,
    y_density: int = 300,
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
        x_density=x_density,
        y_density=y_density,
        name=name,
    )


def encode_png(image: TensorLike, compression: int = -1, name: str | None = None) -> Tensor:
    """The bytes of a PNG file."""
    return build_op("EncodePng", image, compression=compression, name=name)
