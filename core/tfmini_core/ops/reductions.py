"""Reductions along axes, and the running sums and products."""

from collections.abc import Iterable

from tfmini_core import dtypes, shapes
from tfmini_core.attrs import Attr
from tfmini_core.dtypes import FLOATS, INDICES, NUMBERS, REALS, DType
from tfmini_core.schema import ShapeContext, define
from tfmini_core.shapes import Shape

_INDEX = Attr(DType, dtypes.int32, INDICES)


def reduced_axes(axes: Iterable[int], rank: int) -> tuple[int, ...]:
    """The axes counted from the front, in order and once each."""
    return tuple(sorted({shapes.normalize_axis(int(axis), rank) for axis in axes}))


def reduced_shape(c: ShapeContext) -> Shape:
    shape, axes_shape = c.inputs
    if axes_shape is not None and len(axes_shape) > 1:
        raise ValueError(f"axis must be a scalar or a vector, but has shape {list(axes_shape)}")
    given = c.value(1)
    if shape is None:
        return None
    if given is None:
        if c.attrs["keep_dims"]:
            return (None,) * len(shape)
        return (None,) * (len(shape) - 1) if shape and axes_shape == () else None
    axes = reduced_axes(given.flat, len(shape))
    if c.attrs["keep_dims"]:
        return tuple(1 if axis in axes else size for axis, size in enumerate(shape))
    return tuple(size for axis, size in enumerate(shape) if axis not in axes)


for _name in ("Sum", "Mean", "Prod", "Max", "Min", "EuclideanNorm"):
    define(
        _name,
        "input: T, reduction_indices: Tidx -> output: T",
        reduced_shape,
        {"keep_dims": False, "T": REALS if _name in ("Max", "Min") else NUMBERS, "Tidx": _INDEX},
    )
for _name in ("All", "Any"):
    define(
        _name,
        "input: bool, reduction_indices: Tidx -> output: bool",
        reduced_shape,
        {"keep_dims": False, "Tidx": _INDEX},
    )


def _arg_reduction(c: ShapeContext) -> Shape:
    shape, axis = c.inputs[0], c.scalar(1)
    if shape is None:
        return None
    if not shape:
        return ()  # refused when it runs, as in TensorFlow
    if axis is None:
        return (None,) * (len(shape) - 1)
    axis = shapes.normalize_axis(axis, len(shape)) if len(shape) > 1 else 0
    return shape[:axis] + shape[axis + 1 :]


for _name in ("ArgMax", "ArgMin"):
    define(
        _name,
        "input: T, dimension: Tidx -> output: output_type",
        _arg_reduction,
        {
            "T": REALS | {dtypes.bool},
            "Tidx": _INDEX,
            "output_type": Attr(DType, dtypes.int64, INDICES | {dtypes.int16, dtypes.uint16}),
        },
    )

for _name, _allowed in {
    "Cumsum": NUMBERS,
    "Cumprod": NUMBERS,
    "CumulativeLogsumexp": FLOATS,
}.items():
    define(
        _name,
        "x: T, axis: Tidx -> out: T",
        lambda c: c.inputs[0],
        {"exclusive": False, "reverse": False, "T": _allowed, "Tidx": _INDEX},
    )
