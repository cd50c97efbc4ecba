"""Reversing and rotating a tensor, and trading blocks of its space for depth or batch."""

from __future__ import annotations

from tfmini.framework.build import TensorLike, build_op, convert_to_tensor, op_scope
from tfmini.framework.gradient_rules import gradient
from tfmini.framework.tensor import Operation, Tensor
from tfmini.ops.dense import array
from tfmini.ops.dense.factories import either

__all__ = [
    "batch_to_space",
    "batch_to_space_nd",
    "depth_to_space",
    "required_space_to_batch_paddings",
    "reverse",
    "reverse_sequence",
    "reverse_v2",
    "roll",
    "space_to_batch",
    "space_to_batch_nd",
    "space_to_depth",
]

# Each of these ops moves elements, so its gradient is the op that moves them back.
_INVERSES = {
    "ReverseV2": "ReverseV2",
    "ReverseSequence": "ReverseSequence",
    "SpaceToDepth": "DepthToSpace",
    "DepthToSpace": "SpaceToDepth",
    "SpaceToBatchND": "BatchToSpaceND",
    "BatchToSpaceND": "SpaceToBatchND",
}
_SETTINGS = ("seq_dim", "batch_dim", "block_size", "data_format")


@gradient(*_INVERSES)
def _inverse_grad(op: Operation, g: Tensor) -> list[Tensor | None]:
    arguments = op.inputs[1:]
    attrs = {key: op.attrs[key] for key in _SETTINGS if key in op.attrs}
    return [build_op(_INVERSES[op.type], g, *arguments, **attrs), *[None] * len(arguments)]


def reverse(tensor: TensorLike, axis: TensorLike, name: str | None = None) -> Tensor:
    """Reverses the tensor along each axis in the vector `axis`."""
    return build_op("ReverseV2", tensor, axis, name=name)


reverse_v2 = reverse


def reverse_sequence(
    input: TensorLike,
    seq_lengths: TensorLike,
    seq_axis: int | None = None,
    batch_axis: int | None = None,
    name: str | None = None,
    seq_dim: int | None = None,
    batch_dim: int | None = None,
) -> Tensor:
    """Reverses the first `seq_lengths[i]` steps of each sequence i of a batch."""
    seq_dim = either(seq_axis=seq_axis, seq_dim=seq_dim)
    batch_dim = either(batch_axis=batch_axis, batch_dim=batch_dim)
    return build_op(
        "ReverseSequence", input, seq_lengths, seq_dim=seq_dim, batch_dim=batch_dim, name=name
    )


def roll(input: TensorLike, shift: TensorLike, axis: TensorLike, name: str | None = None) -> Tensor:
    """Moves the elements along each axis by its shift; those that fall off come round again."""
    return build_op("Roll", input, shift, axis, name=name)


@gradient("Roll")
def _roll_grad(op: Operation, g: Tensor) -> tuple[Tensor, None, None]:
    return roll(g, -op.inputs[1], op.inputs[2]), None, None


def space_to_depth(
    input: TensorLike, block_size: int, name: str | None = None, data_format: str = "NHWC"
) -> Tensor:
    """Makes each square block of an image's pixels into one deeper pixel."""
    return build_op(
        "SpaceToDepth", input, block_size=block_size, data_format=data_format, name=name
    )


def depth_to_space(
    input: TensorLike, block_size: int, name: str | None = None, data_format: str = "NHWC"
) -> Tensor:
    """Makes each pixel of an image into a square block of shallower pixels."""
    return build_op(
        "DepthToSpace", input, block_size=block_size, data_format=data_format, name=name
    )


def space_to_batch_nd(
    input: TensorLike, block_shape: TensorLike, paddings: TensorLike, name: str | None = None
) -> Tensor:
    """Pads the spatial axes, and makes a batch entry of each offset within a block."""
    return build_op("SpaceToBatchND", input, block_shape, paddings, name=name)


def batch_to_space_nd(
    input: TensorLike, block_shape: TensorLike, crops: TensorLike, name: str | None = None
) -> Tensor:
    """The inverse of `space_to_batch_nd`."""
    return build_op("BatchToSpaceND", input, block_shape, crops, name=name)


def space_to_batch(
    input: TensorLike,
    paddings: TensorLike,
    block_size: int | None = None,
    name: str | None = None,
    block_shape: int | None = None,
) -> Tensor:
    """`space_to_batch_nd` for images and square blocks."""
    side = either(block_shape=block_shape, block_size=block_size)
    return space_to_batch_nd(input, [side, side], paddings, name)


def batch_to_space(
    input: TensorLike,
    crops: TensorLike,
    block_size: int | None = None,
    name: str | None = None,
    block_shape: int | None = None,
) -> Tensor:
    """`batch_to_space_nd` for images and square blocks."""
    side = either(block_shape=block_shape, block_size=block_size)
    return batch_to_space_nd(input, [side, side], crops, name)


def required_space_to_batch_paddings(
    input_shape: TensorLike,
    block_shape: TensorLike,
    base_paddings: TensorLike = None,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """The paddings that make the blocks fit, and the crops that take the extra off again."""
    with op_scope(name, "required_space_to_batch_paddings", [input_shape, block_shape]):
        sizes = convert_to_tensor(input_shape, name="input_shape")
        none = array.zeros_like(sizes)
        before, after = (
            (none, none) if base_paddings is None else array.unstack(base_paddings, 2, 1)
        )
        extra = -(sizes + before + after) % block_shape
        paddings = array.stack([before, after + extra], 1, "paddings")
        return paddings, array.stack([none, extra], 1, "crops")
