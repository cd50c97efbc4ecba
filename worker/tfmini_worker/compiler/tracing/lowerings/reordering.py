"""Lowers the ops that move elements by their position."""

from __future__ import annotations

import math

from tfmini_core.dtypes import Array
from tfmini_worker.compiler.ir.program import IrTensor
from tfmini_worker.compiler.ir.sizes import Size, maximum
from tfmini_worker.compiler.tracing.lowering import lowering
from tfmini_worker.compiler.tracing.lowerings.gathering import gather
from tfmini_worker.compiler.tracing.lowerings.indexing import require_indices
from tfmini_worker.compiler.tracing.lowerings.slicing import margins, padded
from tfmini_worker.compiler.tracing.trace import Tracer


@lowering("Roll", static=[2])
def roll(t: Tracer, x: IrTensor, shifts: IrTensor, axes: Array) -> IrTensor:
    for shift, axis in zip(t.sizes(shifts), axes.ravel().tolist(), strict=True):
        size = x.shape[axis]
        cut = -shift % maximum(size, 1)
        x = t.concatenate([t.part(x, axis, cut, size - cut), t.part(x, axis, 0, cut)], axis)
    return x


@lowering("MirrorPad")
def mirror_pad(t: Tracer, x: IrTensor, paddings: IrTensor, *, mode: str) -> IrTensor:
    skipped = int(mode == "REFLECT")  # whose mirror does not repeat the edge
    for axis, (before, after) in enumerate(margins(t, paddings)):
        if (before, after) != (0, 0):
            mirror = t.along(x, axis, slice(None, None, -1))
            head = t.part(mirror, axis, x.shape[axis] - skipped - before, before)
            x = t.concatenate([head, x, t.part(mirror, axis, skipped, after)], axis)
    return x


@lowering("MirrorPadGrad")
def mirror_pad_gradient(t: Tracer, g: IrTensor, paddings: IrTensor, *, mode: str) -> IrTensor:
    """Each margin is folded back onto the elements that it mirrors."""
    skipped = int(mode == "REFLECT")
    for axis, (before, after) in enumerate(margins(t, paddings)):
        if (before, after) != (0, 0):
            size, mirror = g.shape[axis] - before - after, t.along(g, axis, slice(None, None, -1))
            terms = [t.part(g, axis, before, size)]
            for source, length, target in (
                (size + after, before, skipped),
                (0, after, size - skipped - after),
            ):
                t.assume_at_least(size - skipped, length)
                around = [(0, 0)] * axis, [(0, 0)] * (g.rank - axis - 1)
                gaps = [*around[0], (target, size - target - length), *around[1]]
                terms.append(padded(t, t.part(mirror, axis, source, length), gaps))
            g = t.map(lambda e, middle, head, tail: middle + head + tail, *terms)
    return g


@lowering("ReverseSequence")
def reverse_sequence(
    t: Tracer, x: IrTensor, lengths: IrTensor, *, seq_dim: int, batch_dim: int
) -> IrTensor:
    batch, seq = range(x.rank)[batch_dim], range(x.rank)[seq_dim]
    require_indices(t, lengths, x.shape[seq] + 1)
    sources = t.map(
        lambda e, step, end: e.select(step < end, end - 1 - step, step),
        t.iota(x.shape[seq], lengths.dtype),
        t.index(lengths, slice(None), None),
    )
    order = [batch, seq, *(axis for axis in range(x.rank) if axis not in (batch, seq))]
    flipped = gather(t, t.transpose(x, order), sources, axis=1, batch_dims=1)
    return t.transpose(flipped, [order.index(axis) for axis in range(x.rank)])


@lowering("SpaceToDepth", accepts=lambda node: node.attrs["data_format"] == "NHWC")
def space_to_depth(t: Tracer, x: IrTensor, *, block_size: int) -> IrTensor:
    batch, height, width, depth = x.shape
    rows, columns = _divided(t, height, block_size), _divided(t, width, block_size)
    blocks = t.reshape(x, (batch, rows, block_size, columns, block_size, depth))
    shape = (batch, rows, columns, depth * block_size**2)
    return t.reshape(t.transpose(blocks, [0, 1, 3, 2, 4, 5]), shape)


@lowering("DepthToSpace", accepts=lambda node: node.attrs["data_format"] == "NHWC")
def depth_to_space(t: Tracer, x: IrTensor, *, block_size: int) -> IrTensor:
    batch, rows, columns, depth = *x.shape[:3], _divided(t, x.shape[3], block_size**2)
    blocks = t.reshape(x, (batch, rows, columns, block_size, block_size, depth))
    shape = (batch, rows * block_size, columns * block_size, depth)
    return t.reshape(t.transpose(blocks, [0, 1, 3, 2, 4, 5]), shape)


def _divided(t: Tracer, size: Size, divisor: int) -> Size:
    t.assume_equal(size % divisor, 0)
    return size // divisor


def _offsets_first(count: int, rank: int) -> list[int]:
    """Of the axes batch, (block, offset) * count and the rest: offsets, batch, blocks, the rest."""
    end = 2 * count + 1
    return [*range(2, end, 2), 0, *range(1, end, 2), *range(end, rank)]


@lowering("SpaceToBatchND", static=[1])
def space_to_batch(t: Tracer, x: IrTensor, block_shape: Array, paddings: IrTensor) -> IrTensor:
    blocks, rest = block_shape.tolist(), x.shape[len(block_shape) + 1 :]
    x = padded(t, x, [(0, 0), *margins(t, paddings), *[(0, 0)] * len(rest)])
    space = [_divided(t, size, side) for size, side in zip(x.shape[1:], blocks)]
    split = t.reshape(x, (x.shape[0], *(n for pair in zip(space, blocks) for n in pair), *rest))
    moved = t.transpose(split, _offsets_first(len(blocks), split.rank))
    return t.reshape(moved, (x.shape[0] * math.prod(blocks), *space, *rest))


@lowering("BatchToSpaceND", static=[1])
def batch_to_space(t: Tracer, x: IrTensor, block_shape: Array, crops: IrTensor) -> IrTensor:
    blocks = block_shape.tolist()
    batch = _divided(t, x.shape[0], math.prod(blocks))
    split = t.reshape(x, (*blocks, batch, *x.shape[1:]))
    order = _offsets_first(len(blocks), split.rank)
    split = t.transpose(split, [order.index(axis) for axis in range(split.rank)])
    space = [size * side for size, side in zip(x.shape[1:], blocks)]
    x = t.reshape(split, (batch, *space, *x.shape[len(blocks) + 1 :]))
    for axis, (before, after) in enumerate(margins(t, crops), 1):
        x = t.part(x, axis, before, x.shape[axis] - before - after)
    return x
