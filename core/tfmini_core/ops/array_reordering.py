"""Ops that reverse or rotate a tensor, or trade blocks of its space for depth or batch."""

from tfmini_core import dtypes, shapes
from tfmini_core.attrs import one_of
from tfmini_core.ops.array_padding import pairs
from tfmini_core.ops.array_shaping import INDEX, INDEX64, unknown_like, vector
from tfmini_core.schema import ShapeContext, define
from tfmini_core.shapes import Dim, Dims, Shape, show


def reversed_axes(shape: Dims, axes: Dims) -> list[int]:
    found = [shapes.normalize_axis(axis, len(shape)) for axis in axes if axis is not None]
    if len(set(found)) != len(found):
        raise ValueError(f"each axis may be named once, but the axes are {show(axes)}")
    return found


def _times(size: Dim, factor: Dim) -> Dim:
    return shapes.product((size, factor))


def _divided(size: Dim, divisor: Dim, what: str) -> Dim:
    if size is None or divisor is None:
        return None
    if size % divisor:
        raise ValueError(f"{what} must be divisible by {divisor}, but is {size}")
    return size // divisor


def _check_blocks(shape: Dims, blocks: Dims, margins: Dims) -> None:
    if any(block is not None and block < 1 for block in blocks):
        raise ValueError(f"block_shape must be positive, but is {show(blocks)}")
    if len(margins) != 2 * len(blocks):
        raise ValueError(f"block_shape {show(blocks)} needs {len(blocks)} pairs of margins")
    shapes.with_rank_at_least(shape, len(blocks) + 1, "the input")


def to_batch(shape: Dims, blocks: Dims, paddings: Dims) -> Dims:
    _check_blocks(shape, blocks, paddings)
    space = (
        _divided(shapes.total((size, *margin)), block, "a padded dimension")
        for size, block, margin in zip(shape[1:], blocks, pairs(paddings))
    )
    return (_times(shape[0], shapes.product(blocks)), *space, *shape[len(blocks) + 1 :])


def to_space(shape: Dims, blocks: Dims, crops: Dims) -> Dims:
    _check_blocks(shape, blocks, crops)
    space: list[Dim] = []
    for size, block, margin in zip(shape[1:], blocks, pairs(crops, "crops")):
        whole, cut = _times(size, block), shapes.total(margin)
        if whole is not None and cut is not None and cut > whole:
            raise ValueError(f"cannot crop {show(margin)} from a dimension of {whole}")
        space.append(None if whole is None or cut is None else whole - cut)
    batch = _divided(shape[0], shapes.product(blocks), "the batch size")
    return (batch, *space, *shape[len(blocks) + 1 :])


def _reverse(c: ShapeContext) -> Shape:
    axes = vector(c, 1, "axis")
    if c.inputs[0] is not None and axes is not None:
        reversed_axes(c.inputs[0], axes)
    return c.inputs[0]


def _reverse_sequence(c: ShapeContext) -> Shape:
    shape, (count,) = c.inputs[0], shapes.with_rank(c.inputs[1], 1, "seq_lengths")
    if shape is None:
        return None
    batch, _ = reversed_axes(shape, (c.attrs["batch_dim"], c.attrs["seq_dim"]))
    size = shapes.merge_dim(shape[batch], count, "the batch size and the number of lengths")
    return (*shape[:batch], size, *shape[batch + 1 :])


def _roll(c: ShapeContext) -> Shape:
    shapes.merge(c.inputs[1], c.inputs[2], "the shapes of shift and axis")
    return shapes.with_rank_at_least(c.inputs[0], 1, "the input")


def _depth_rule(c: ShapeContext, to_depth: bool) -> Shape:
    block, channels_last = c.attrs["block_size"], c.attrs["data_format"] == "NHWC"
    if block < 2:
        raise ValueError(f"block_size must be 2 or more, but is {block}")
    batch, *rest = shapes.with_rank(c.inputs[0], 4, "the input")
    depth = rest.pop(-1 if channels_last else 0)
    if to_depth:
        space = [_divided(size, block, "the height and the width") for size in rest]
        depth = _times(depth, block * block)
    else:
        space = [_times(size, block) for size in rest]
        depth = _divided(depth, block * block, "the depth")
    return (batch, *space, depth) if channels_last else (batch, depth, *space)


def _batch_rule(c: ShapeContext, into_batch: bool) -> Shape:
    shape, blocks, margins = c.inputs[0], vector(c, 1, "block_shape"), c.integers(2)
    shapes.merge(c.inputs[2], (None, 2), "the shape of the margins and [len(block_shape), 2]")
    if shape is None or blocks is None:
        return unknown_like(shape)
    margins = (None,) * (2 * len(blocks)) if margins is None else margins
    return (to_batch if into_batch else to_space)(shape, blocks, margins)


_DEPTH = {"block_size": int, "data_format": one_of("NHWC", "NCHW", default="NHWC")}

define("ReverseV2", "tensor: T, axis: Tidx -> output: T", _reverse, {"Tidx": INDEX})
define(
    "ReverseSequence",
    "input: T, seq_lengths: Tlen -> output: T",
    _reverse_sequence,
    {"seq_dim": int, "batch_dim": 0, "Tlen": INDEX64},
)
define(
    "Roll",
    "input: T, shift: Tshift, axis: Taxis -> output: T",
    _roll,
    {"Tshift": dtypes.INDICES, "Taxis": dtypes.INDICES},
)
define("SpaceToDepth", "input: T -> output: T", lambda c: _depth_rule(c, True), _DEPTH)
define("DepthToSpace", "input: T -> output: T", lambda c: _depth_rule(c, False), _DEPTH)
define(
    "SpaceToBatchND",
    "input: T, block_shape: Tblock_shape, paddings: Tpaddings -> output: T",
    lambda c: _batch_rule(c, True),
    {"Tblock_shape": INDEX, "Tpaddings": INDEX},
)
define(
    "BatchToSpaceND",
    "input: T, block_shape: Tblock_shape, crops: Tcrops -> output: T",
    lambda c: _batch_rule(c, False),
    {"Tblock_shape": INDEX, "Tcrops": INDEX},
)
