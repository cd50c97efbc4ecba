"""Kernels that report a shape, make a tensor of a given shape, or rearrange one's elements."""

import numpy as np

from tfmini_core import shapes
from tfmini_core.dtypes import Array, DType
from tfmini_core.ops import array_shaping as rules
from tfmini_worker.kernels.indexing import integers, known, zeros
from tfmini_worker.registry import kernel


@kernel("Shape")
def shape(x: Array, *, out_type: DType) -> Array:
    return _counts(x.shape, out_type)


@kernel("ShapeN")
def shape_n(tensors: list[Array], *, out_type: DType) -> list[Array]:
    return [_counts(x.shape, out_type) for x in tensors]


@kernel("Size")
def size(x: Array, *, out_type: DType) -> Array:
    return _counts(x.size, out_type)


def _counts(value: int | tuple[int, ...], dtype: DType) -> Array:
    try:
        return np.array(value, dtype.numpy)
    except OverflowError:
        raise ValueError(f"{value} does not fit {dtype.name}; pass out_type=tf.int64") from None


@kernel("Rank")
def rank(x: Array) -> Array:
    return np.array(x.ndim, np.int32)


@kernel("BroadcastArgs")
def broadcast_args(s0: Array, s1: Array) -> Array:
    return np.array(shapes.broadcast(integers(s0), integers(s1)), s0.dtype)


@kernel("BroadcastGradientArgs")
def broadcast_gradient_args(s0: Array, s1: Array) -> list[Array]:
    a, b = integers(s0), integers(s1)
    if a == b:
        return [np.empty(0, s0.dtype)] * 2
    rank = len(shapes.broadcast(a, b) or ())
    padded = ((1,) * (rank - len(each)) + each for each in (a, b))
    return [np.array([i for i, n in enumerate(each) if n == 1], s0.dtype) for each in padded]


@kernel("EnsureShape")
def ensure_shape(x: Array) -> Array:
    return x  # the shape rule is the check


@kernel("Reshape")
def reshape(x: Array, shape: Array) -> Array:
    return x.reshape(known(rules.reshaped(x.shape, integers(shape))))


@kernel("ExpandDims")
def expand_dims(x: Array, axis: Array) -> Array:
    return x.reshape(known(rules.inserted(x.shape, axis.item(), 1)))


@kernel("Squeeze")
def squeeze(x: Array, *, squeeze_dims: tuple[int, ...]) -> Array:
    return x.reshape(known(rules.squeezed(x.shape, squeeze_dims)))


@kernel("Tile")
def tile(x: Array, multiples: Array) -> Array:
    counts = integers(multiples)
    shape = known(rules.tiled(x.shape, counts))
    copies = np.empty([n for pair in zip(counts, x.shape) for n in pair], x.dtype)
    copies[...] = x.reshape([n for size in x.shape for n in (1, size)])
    return copies.reshape(shape)


@kernel("BroadcastTo")
def broadcast_to(x: Array, shape: Array) -> Array:
    result = np.empty(known(rules.broadcast_to(x.shape, integers(shape))), x.dtype)
    result[...] = x
    return result


@kernel("Transpose")
def transpose(x: Array, perm: Array) -> Array:
    axes = integers(perm)
    rules.permuted(x.shape, axes)
    return x.transpose(axes)


@kernel("Bitcast")
def bitcast(x: Array, *, type: DType) -> Array:
    shape = x.shape[:-1] if type.size > x.itemsize else x.shape
    extra = (x.itemsize // type.size,) if type.size < x.itemsize else ()
    return x.ravel().view(type.numpy).reshape(shape + extra)


@kernel("Fill")
def fill(dims: Array, value: Array) -> Array:
    return np.full(known(rules.checked_sizes(integers(dims))), value, value.dtype)


@kernel("ZerosLike")
def zeros_like(x: Array) -> Array:
    return zeros(x.shape, x.dtype)


@kernel("OnesLike")
def ones_like(x: Array) -> Array:
    return np.ones(x.shape, x.dtype)


@kernel("Range")
def range_(start: Array, limit: Array, delta: Array) -> Array:
    length = rules.range_length(start[()], limit[()], delta[()])
    values: Array = start + np.arange(length).astype(start.dtype) * delta
    return values


@kernel("OneHot")
def one_hot(indices: Array, depth: Array, on: Array, off: Array, *, axis: int) -> Array:
    # An index outside [0, depth) is no error here: it asks for a row with nothing on.
    rules.checked_sizes(integers(depth), "depth")
    result = np.full((indices.size, int(depth)), off, off.dtype)
    columns = indices.reshape(-1)
    rows = np.flatnonzero((columns >= 0) & (columns < depth))
    result[rows, columns[rows]] = on
    return np.moveaxis(result.reshape(*indices.shape, int(depth)), -1, axis)
