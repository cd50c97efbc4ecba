"""Kernels that reverse or rotate a tensor, or trade blocks of its space for depth or batch."""

import numpy as np

from tfmini_core import shapes
from tfmini_core.dtypes import Array
from tfmini_core.ops import array_reordering as rules
from tfmini_worker.kernels.array_padding import pad
from tfmini_worker.kernels.indexing import block, check_indices, integers, known
from tfmini_worker.registry import kernel


@kernel("ReverseV2")
def reverse(x: Array, axis: Array) -> Array:
    axes = rules.reversed_axes(x.shape, integers(axis))
    return np.flip(x, tuple(axes)).copy() if axes else x


@kernel("ReverseSequence")
def reverse_sequence(x: Array, lengths: Array, *, seq_dim: int, batch_dim: int) -> Array:
    check_indices(lengths, x.shape[seq_dim] + 1, "seq_lengths")
    steps, ends = np.arange(x.shape[seq_dim]), lengths[:, None]
    sources = np.where(steps < ends, ends - 1 - steps, steps)
    sequences = np.moveaxis(x, (batch_dim, seq_dim), (0, 1))
    flipped = sequences[np.arange(len(lengths))[:, None], sources]
    return np.moveaxis(flipped, (0, 1), (batch_dim, seq_dim))


@kernel("Roll")
def roll(x: Array, shift: Array, axis: Array) -> Array:
    axes = [shapes.normalize_axis(each, x.ndim) for each in integers(axis)]
    return np.roll(x, integers(shift), axes) if axes else x


@kernel("SpaceToDepth")
def space_to_depth(x: Array, *, block_size: int, data_format: str) -> Array:
    images = x if data_format == "NHWC" else np.moveaxis(x, 1, -1)
    batch, height, width, depth = images.shape
    rows, columns = height // block_size, width // block_size
    blocks = images.reshape(batch, rows, block_size, columns, block_size, depth).swapaxes(2, 3)
    images = blocks.reshape(batch, rows, columns, depth * block_size**2)
    return images if data_format == "NHWC" else np.moveaxis(images, -1, 1)


@kernel("DepthToSpace")
def depth_to_space(x: Array, *, block_size: int, data_format: str) -> Array:
    images = x if data_format == "NHWC" else np.moveaxis(x, 1, -1)
    batch, rows, columns = images.shape[:3]
    depth = images.shape[3] // block_size**2
    blocks = images.reshape(batch, rows, columns, block_size, block_size, depth).swapaxes(2, 3)
    images = blocks.reshape(batch, rows * block_size, columns * block_size, depth)
    return images if data_format == "NHWC" else np.moveaxis(images, -1, 1)


def _offset_axes(count: int) -> tuple[range, range]:
    """Where the offsets within a block lie: between the spatial axes, and before the batch."""
    return range(2, 2 * count + 1, 2), range(count)


@kernel("SpaceToBatchND")
def space_to_batch(x: Array, block_shape: Array, paddings: Array) -> Array:
    blocks = integers(block_shape)
    shape = known(rules.to_batch(x.shape, blocks, integers(paddings)))
    margins = np.zeros((x.ndim, 2), np.int64)
    margins[1 : len(blocks) + 1] = paddings
    space = (size for pair in zip(shape[1:], blocks) for size in pair)
    split = pad(x, margins).reshape(len(x), *space, *shape[len(blocks) + 1 :])
    between, before = _offset_axes(len(blocks))
    return np.moveaxis(split, between, before).reshape(shape)


@kernel("BatchToSpaceND")
def batch_to_space(x: Array, block_shape: Array, crops: Array) -> Array:
    blocks = integers(block_shape)
    shape = known(rules.to_space(x.shape, blocks, integers(crops)))
    between, before = _offset_axes(len(blocks))
    split = np.moveaxis(x.reshape(*blocks, shape[0], *x.shape[1:]), before, between)
    space = (size * side for size, side in zip(x.shape[1:], blocks))
    whole = split.reshape(shape[0], *space, *shape[len(blocks) + 1 :])
    return block(whole, (0, *integers(crops[:, 0])), shape)
