"""Resizing images, and turning them to and from JPEG and PNG."""

from tfmini_core import dtypes, shapes
from tfmini_core.attrs import Attr, one_of
from tfmini_core.dtypes import DType
from tfmini_core.schema import ShapeContext, define
from tfmini_core.shapes import Shape


def _resized(c: ShapeContext) -> Shape:
    batch, _, _, channels = shapes.with_rank(c.inputs[0], 4, "the shape of the images")
    shapes.merge(c.inputs[1], (2,), "the shape of the size and that of [height, width]")
    new = c.integers(1) or (None, None)
    if any(size is not None and size < 0 for size in new):
        raise ValueError(f"the size must not be negative, but is {shapes.show(new)}")
    if c.attrs["align_corners"] and c.attrs.get("half_pixel_centers"):
        raise ValueError("align_corners and half_pixel_centers cannot both be set")
    return (batch, *new, channels)


def _original(c: ShapeContext) -> Shape:
    return shapes.with_rank(c.inputs[1], 4, "the shape of the images")


_AREA = {"T": dtypes.REALS, "align_corners": False}
_RESIZE = {**_AREA, "half_pixel_centers": False}
_TO_FLOAT = "images: T, size: int32 -> resized_images: float32"
for _name in ("ResizeBilinear", "ResizeBicubic"):
    define(_name, _TO_FLOAT, _resized, _RESIZE)
    define(f"{_name}Grad", "grads: float32, original_image: T -> output: T", _original, _RESIZE)
define("ResizeArea", _TO_FLOAT, _resized, _AREA)
define("ResizeNearestNeighbor", "images: T, size: int32 -> resized_images: T", _resized, _RESIZE)
define("ResizeNearestNeighborGrad", "grads: T, size: int32 -> output: T", _resized, _RESIZE)


def _decoded(c: ShapeContext) -> Shape:
    shapes.with_rank(c.inputs[0], 0, "the shape of the contents")
    return (None, None, c.attrs["channels"] or None)


def _encoded(c: ShapeContext) -> Shape:
    shapes.with_rank(c.inputs[0], 3, "the shape of the image")
    return ()


# Pillow gives no say over the attributes that have one allowed value here.
_BYTES = Attr(DType, dtypes.uint8, {dtypes.uint8})
define(
    "DecodeJpeg",
    "contents: string -> image: uint8",
    _decoded,
    {
        "channels": Attr(int, 0, (0, 1, 3)),
        "ratio": Attr(int, 1, (1, 2, 4, 8)),
        "fancy_upscaling": Attr(bool, True, (True,)),
        "try_recover_truncated": Attr(bool, False, (False,)),
        "acceptable_fraction": Attr(float, 1.0, (1.0,)),
        "dct_method": one_of("", "INTEGER_FAST", "INTEGER_ACCURATE", default=""),
    },
)
define(
    "DecodePng",
    "contents: string -> image: dtype",
    _decoded,
    {"channels": Attr(int, 0, (0, 1, 3, 4)), "dtype": _BYTES},
)
define(
    "EncodeJpeg",
    "image: uint8 -> contents: string",
    _encoded,
    {
        "format": one_of("", "grayscale", "rgb", default=""),
        "quality": 95,
        "progressive": False,
        "optimize_size": False,
        "chroma_downsampling": True,
        "density_unit": one_of("in", default="in"),
        "x_density": 300,
        "y_density": 300,
        "xmp_metadata": one_of("", default=""),
    },
)
define(
    "EncodePng",
    "image: T -> contents: string",
    _encoded,
    {"compression": Attr(int, -1, range(-1, 10)), "T": _BYTES},
)
