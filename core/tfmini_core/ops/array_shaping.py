"""Ops that report a shape, make a tensor of a given shape, or rearrange one tensor's elements.

Where an output's shape depends on an input's value, a public function here works it out and checks
it. The shape rule calls that with what is known, and the kernel with the real values.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

from tfmini_core import dtypes, shapes
from tfmini_core.attrs import Attr
from tfmini_core.dtypes import DType
from tfmini_core.schema import ShapeContext, Trait, declared_shape, define, same_shape, scalar_shape
from tfmini_core.shapes import Dim, Dims, Shape, ShapeAttr, show

INDEX = Attr(DType, dtypes.int32, dtypes.INDICES)
INDEX64 = Attr(DType, dtypes.int64, dtypes.INDICES)


def vector(c: ShapeContext, index: int, what: str) -> Dims | None:
    """What is known of the elements of an input that must be a vector of integers."""
    shapes.with_rank(c.inputs[index], 1, what)
    return c.integers(index)


def checked_sizes(sizes: Dims | None, what: str = "the shape") -> Shape:
    if sizes is not None and any(size is not None and size < 0 for size in sizes):
        raise ValueError(f"{what} must hold no negative number, but is {show(sizes)}")
    return sizes


def unknown_like(shape: Shape, extra_axes: int = 0) -> Shape:
    return None if shape is None else (None,) * (len(shape) + extra_axes)


def replaced(shape: Dims, axis: int, *sizes: Dim) -> Dims:
    """`shape` with any number of sizes in the place of one axis."""
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def inserted(shape: Dims, axis: int, size: Dim) -> Dims:
    axis = shapes.normalize_axis(axis, len(shape) + 1)
    return (*shape[:axis], size, *shape[axis:])


def reshaped(shape: Shape, wanted: Dims) -> Dims:
    """`wanted`, with its -1 worked out."""
    if wanted.count(-1) > 1 or any(size is not None and size < -1 for size in wanted):
        raise ValueError(f"a shape may hold one -1 and no other negative, but is {show(wanted)}")
    size = shapes.product(shape)
    others = shapes.product(each for each in wanted if each != -1)
    missing = None
    if size is not None and others is not None:
        if -1 not in wanted:
            fits = size == others
        elif others:
            missing, fits = size // others, size % others == 0
        else:  # both are empty, so the -1 follows from the sizes that are not 0
            kept = math.prod(each for each in wanted if each and each > 0)
            missing, fits = math.prod(each for each in shape or () if each) // kept, size == 0
        if not fits:
            raise ValueError(
                f"cannot reshape a tensor of shape {show(shape)}, which has {size} elements, "
                f"to {show(wanted)}"
            )
    return tuple(missing if each == -1 else each for each in wanted)


def squeezed(shape: Dims, axes: Sequence[int]) -> Shape:
    if not axes:
        return None if None in shape else tuple(size for size in shape if size != 1)
    dropped = {shapes.normalize_axis(axis, len(shape)) for axis in axes}
    for axis in dropped:
        if shape[axis] not in (1, None):
            raise ValueError(f"cannot squeeze axis {axis} of {show(shape)}, as its size is not 1")
    return tuple(size for axis, size in enumerate(shape) if axis not in dropped)


def tiled(shape: Shape, multiples: Dims) -> Dims:
    checked_sizes(multiples, "multiples")
    dims = shapes.with_rank(shape, len(multiples), f"for {len(multiples)} multiples, the input")
    return tuple(shapes.product(pair) for pair in zip(dims, multiples))


def broadcast_to(shape: Shape, wanted: Dims) -> Dims:
    checked_sizes(wanted)
    if shape is None:
        return wanted
    padded = (1,) * (len(wanted) - len(shape)) + shape
    given = tuple(None if size == 1 else size for size in padded)
    if not shapes.compatible(given, wanted):
        raise ValueError(f"cannot broadcast a tensor of shape {show(shape)} to {show(wanted)}")
    return tuple(a if b is None else b for a, b in zip(given, wanted))


def permuted(shape: Shape, perm: Dims) -> Dims:
    dims = shapes.with_rank(shape, len(perm), f"for perm {show(perm)}, the input")
    axes = [None if a is None else shapes.normalize_axis(a, len(dims), "perm") for a in perm]
    known = [axis for axis in axes if axis is not None]
    if len(set(known)) != len(known):
        raise ValueError(f"perm must name each axis once, but is {show(perm)}")
    return tuple(None if axis is None else dims[axis] for axis in axes)


def range_length(start: Any, limit: Any, delta: Any) -> int:
    """Takes NumPy scalars, since the length of a float range depends on their precision."""
    if delta == 0 or (start > limit if delta > 0 else start < limit):
        raise ValueError(f"steps of delta={delta} never lead from start={start} to limit={limit}")
    if delta.dtype.kind == "f":
        steps = float(abs((limit - start) / delta))
        if not math.isfinite(steps):
            raise ValueError(f"a range from {start} to {limit} by {delta} has no finite length")
        return math.ceil(steps)
    return len(range(int(start), int(limit), int(delta)))


def _shapes(c: ShapeContext) -> list[Shape]:
    return [(None if shape is None else len(shape),) for shape in c.inputs]


def _reshape(c: ShapeContext) -> Shape:
    if c.inputs[1] != ():  # TensorFlow takes a scalar for a vector of one
        shapes.with_rank(c.inputs[1], 1, "the argument `shape`")
    wanted = c.integers(1)
    return None if wanted is None else reshaped(c.inputs[0], wanted)


def _expand_dims(c: ShapeContext) -> Shape:
    shape, axis = c.inputs[0], c.scalar(1)
    return unknown_like(shape, 1) if shape is None or axis is None else inserted(shape, axis, 1)


def _squeeze(c: ShapeContext) -> Shape:
    return None if c.inputs[0] is None else squeezed(c.inputs[0], c.attrs["squeeze_dims"])


def _fill(c: ShapeContext) -> Shape:
    shapes.with_rank(c.inputs[1], 0, "the value")
    if c.inputs[0] != ():
        shapes.with_rank(c.inputs[0], 1, "the argument `dims`")
    return checked_sizes(c.integers(0))


def _range(c: ShapeContext) -> Shape:
    bounds = []
    for index, what in enumerate(("start", "limit", "delta")):
        shapes.with_rank(c.inputs[index], 0, what)
        value = c.value(index)
        if value is not None:
            bounds.append(value.astype(c.attrs["Tidx"].numpy)[()])
    return (range_length(*bounds) if len(bounds) == 3 else None,)


def _tile(c: ShapeContext) -> Shape:
    multiples = vector(c, 1, "multiples")
    return unknown_like(c.inputs[0]) if multiples is None else tiled(c.inputs[0], multiples)


def _broadcast_to(c: ShapeContext) -> Shape:
    wanted = vector(c, 1, "the argument `shape`")
    return None if wanted is None else broadcast_to(c.inputs[0], wanted)


def _transpose(c: ShapeContext) -> Shape:
    perm = vector(c, 1, "perm")
    return unknown_like(c.inputs[0]) if perm is None else permuted(c.inputs[0], perm)


def _broadcast_args(c: ShapeContext) -> Shape:
    lengths = [shapes.with_rank(shape, 1, "a shape")[0] for shape in c.inputs]
    return (None if None in lengths else max(length or 0 for length in lengths),)


def _broadcast_gradient_args(c: ShapeContext) -> Shape:
    _broadcast_args(c)
    return (None,)


def _one_hot(c: ShapeContext) -> Shape:
    for index, what in enumerate(("depth", "on_value", "off_value"), 1):
        shapes.with_rank(c.inputs[index], 0, what)
    depth, axis = c.scalar(1), c.attrs["axis"]
    checked_sizes((depth,), "depth")
    if axis < -1:
        raise ValueError(f"axis must be -1 or more, but is {axis}")
    return None if c.inputs[0] is None else inserted(c.inputs[0], axis, depth)


def _ensure_shape(c: ShapeContext) -> Shape:
    return shapes.merge(c.inputs[0], declared_shape(c), "the tensor's shape and the one expected")


def _bitcast(c: ShapeContext) -> Shape:
    shape, old, new = c.inputs[0], c.attrs["T"].size, c.attrs["type"].size
    if shape is None or old == new:
        return shape
    if old > new:
        return (*shape, old // new)
    if not shape or shape[-1] not in (None, new // old):
        raise ValueError(f"the last dimension must be {new // old}, but the shape is {show(shape)}")
    return shape[:-1]


_light = partial(define, traits=Trait.LIGHT)
_of_shape = partial(define, traits=Trait.LIGHT | Trait.SHAPE_ONLY)

_of_shape("Shape", "input: T -> output: out_type", _shapes, {"out_type": INDEX})
_of_shape("ShapeN", "input: N*T -> output: N*out_type", _shapes, {"out_type": INDEX})
_of_shape("Size", "input: T -> output: out_type", scalar_shape, {"out_type": INDEX})
_of_shape("Rank", "input: T -> output: int32", scalar_shape)
define("BroadcastArgs", "s0: T, s1: T -> r0: T", _broadcast_args, {"T": INDEX})
define(
    "BroadcastGradientArgs", "s0: T, s1: T -> r0: T, r1: T", _broadcast_gradient_args, {"T": INDEX}
)
_light("EnsureShape", "input: T -> output: T", _ensure_shape, {"shape": ShapeAttr})

_light("Reshape", "tensor: T, shape: Tshape -> output: T", _reshape, {"Tshape": INDEX})
_light("ExpandDims", "input: T, dim: Tdim -> output: T", _expand_dims, {"Tdim": INDEX})
_light("Squeeze", "input: T -> output: T", _squeeze, {"squeeze_dims": Attr(list[int], ())})
define("Tile", "input: T, multiples: Tmultiples -> output: T", _tile, {"Tmultiples": INDEX})
define("BroadcastTo", "input: T, shape: Tidx -> output: T", _broadcast_to, {"Tidx": INDEX})
define("Transpose", "x: T, perm: Tperm -> y: T", _transpose, {"Tperm": INDEX})
define(
    "Bitcast", "input: T -> output: type", _bitcast, {"T": dtypes.NUMBERS, "type": dtypes.NUMBERS}
)

define("Fill", "dims: index_type, value: T -> output: T", _fill, {"index_type": INDEX})
define("ZerosLike", "x: T -> y: T", same_shape)
define("OnesLike", "x: T -> y: T", same_shape, {"T": dtypes.NUMBERS | {dtypes.bool}})
define(
    "Range",
    "start: Tidx, limit: Tidx, delta: Tidx -> output: Tidx",
    _range,
    {"Tidx": Attr(DType, dtypes.int32, dtypes.REALS)},
)
define(
    "OneHot",
    "indices: TI, depth: int32, on_value: T, off_value: T -> output: T",
    _one_hot,
    {"axis": -1, "TI": Attr(DType, dtypes.int64, dtypes.INDICES | {dtypes.uint8, dtypes.int8})},
)
