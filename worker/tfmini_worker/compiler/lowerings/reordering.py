"""Lowers the ops that move or mask elements by their position, as views and joins."""

from __future__ import annotations

import numpy as np

from tfmini_core.dtypes import Array
from tfmini_worker.compiler.lowering import lowering
from tfmini_worker.compiler.lowerings.gathering import gather
from tfmini_worker.compiler.lowerings.indexing import require_indices
from tfmini_worker.compiler.lowerings.slicing import joined, pad
from tfmini_worker.compiler.tensors import Sizes, Tensor
from tfmini_worker.compiler.trace import Refusal, Trace
from tfmini_worker.lanes import Emitter, Lanes


def _positions(t: Trace, size: int, axes_after: int = 0, dtype: type = np.int32) -> Tensor:
    return t.constant(np.arange(size).astype(dtype).reshape(size, *[1] * axes_after))


@lowering("MatrixBandPart", static=[1, 2])
def band_part(t: Trace, x: Tensor, num_lower: Array, num_upper: Array) -> Tensor:
    (rows, columns), lower, upper = x.shape[-2:], num_lower.item(), num_upper.item()
    if lower > rows or upper > columns:
        raise Refusal("the band is wider than the matrix")
    lower, upper = rows if lower < 0 else lower, columns if upper < 0 else upper
    places = _positions(t, rows, 1), _positions(t, columns)
    return t.map(_in_band, x, *places, lower=lower, upper=upper)


def _in_band(e: Emitter, x: Lanes, row: Lanes, column: Lanes, *, lower: int, upper: int) -> Lanes:
    return e.select((row - column <= lower) & (column - row <= upper), x, 0)


@lowering("Roll", static=[1, 2])
def roll(t: Trace, x: Tensor, shifts: Array, axes: Array) -> Tensor:
    for shift, axis in zip(shifts.ravel().tolist(), axes.ravel().tolist(), strict=True):
        cut = -shift % max(x.shape[axis], 1)
        x = joined(t, [x.along(axis, slice(cut, None)), x.along(axis, slice(cut))], axis)
    return x


@lowering("MirrorPad", static=[1])
def mirror_pad(t: Trace, x: Tensor, paddings: Array, *, mode: str) -> Tensor:
    skipped = int(mode == "REFLECT")  # whose mirror does not repeat the edge
    for axis, (before, after) in enumerate(paddings.tolist()):
        if before or after:
            mirror, end = x.along(axis, slice(None, None, -1)), x.shape[axis] - skipped
            head = mirror.along(axis, slice(end - before, end))
            x = joined(t, [head, x, mirror.along(axis, slice(skipped, skipped + after))], axis)
    return x


@lowering("ReverseSequence")
def reverse_sequence(
    t: Trace, x: Tensor, lengths: Tensor, *, seq_dim: int, batch_dim: int
) -> Tensor:
    batch, seq = range(x.rank)[batch_dim], range(x.rank)[seq_dim]
    require_indices(t, lengths, x.shape[seq] + 1)
    steps = _positions(t, x.shape[seq], dtype=lengths.dtype.type)
    sources = t.map(
        lambda e, step, end: e.select(step < end, end - 1 - step, step),
        steps,
        lengths.sliced(slice(None), None),
    )
    order = [batch, seq, *(axis for axis in range(x.rank) if axis not in (batch, seq))]
    flipped = gather(t, x.transposed(order), sources, axis=1, batch_dims=1)
    return flipped.transposed([order.index(axis) for axis in range(x.rank)])


@lowering("SpaceToDepth", accepts=lambda node: node.attrs["data_format"] == "NHWC")
def space_to_depth(t: Trace, x: Tensor, *, block_size: int, out: Sizes) -> Tensor:
    blocks = t.reshape(x, (out[0], out[1], block_size, out[2], block_size, x.shape[3]))
    return t.reshape(blocks.transposed([0, 1, 3, 2, 4, 5]), out)


@lowering("DepthToSpace", accepts=lambda node: node.attrs["data_format"] == "NHWC")
def depth_to_space(t: Trace, x: Tensor, *, block_size: int, out: Sizes) -> Tensor:
    blocks = t.reshape(x, (*x.shape[:3], block_size, block_size, out[3]))
    return t.reshape(blocks.transposed([0, 1, 3, 2, 4, 5]), out)


def _offsets_first(count: int, rank: int) -> list[int]:
    """Of the axes batch, (block, offset) * count and the rest: offsets, batch, blocks, the rest."""
    end = 2 * count + 1
    return [*range(2, end, 2), 0, *range(1, end, 2), *range(end, rank)]


@lowering("SpaceToBatchND", static=[1, 2])
def space_to_batch(
    t: Trace, x: Tensor, block_shape: Array, paddings: Array, *, out: Sizes
) -> Tensor:
    count = len(block_shape)
    margins = np.zeros((x.rank, 2), np.int64)
    margins[1 : count + 1] = paddings
    padded = pad(t, x, margins, out=tuple((margins.sum(1) + x.shape).tolist()))
    space = [size for pair in zip(out[1:], block_shape.tolist()) for size in pair]
    split = t.reshape(padded, (x.shape[0], *space, *out[count + 1 :]))
    return t.reshape(split.transposed(_offsets_first(count, split.rank)), out)


@lowering("BatchToSpaceND", static=[1, 2])
def batch_to_space(t: Trace, x: Tensor, block_shape: Array, crops: Array, *, out: Sizes) -> Tensor:
    blocks = block_shape.tolist()
    split = t.reshape(x, (*blocks, out[0], *x.shape[1:]))
    order = _offsets_first(len(blocks), split.rank)
    split = split.transposed([order.index(axis) for axis in range(split.rank)])
    space = [size * side for size, side in zip(x.shape[1:], blocks)]
    uncropped = t.reshape(split, (out[0], *space, *out[len(blocks) + 1 :]))
    starts = [0, *crops[:, 0].tolist()]
    return uncropped.sliced(*(slice(start, start + size) for start, size in zip(starts, out)))
