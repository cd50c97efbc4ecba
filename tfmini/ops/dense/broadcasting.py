"""The reverse of a broadcast, which the gradient of every op that broadcasts needs."""

from collections.abc import Sequence

import numpy as np

from tfmini.framework.build import build_op, constant
from tfmini.framework.tensor import Tensor
from tfmini_core import shapes


def shape_of(tensor: Tensor) -> Tensor:
    """The shape, as a constant where it is known, so that it does not wait for the tensor."""
    if shapes.is_known(tensor.static_shape):
        return constant(np.array(tensor.static_shape, np.int32), name="Shape")
    return build_op("Shape", tensor)


def unbroadcast(gradient: Tensor, operand: Tensor, operands: Sequence[Tensor]) -> Tensor:
    """Sums `gradient` over the axes along which `operand` was stretched to fit `operands`."""
    others = [each.static_shape for each in operands if each is not operand]
    own = operand.static_shape
    if all(shape == () for shape in others):
        return gradient
    plan = _stretched_axes(own, others)
    if plan is None:
        shape = shape_of(operand)
        axes = build_op("BroadcastGradientArgs", shape, shape_of(gradient))
        return build_op("Reshape", build_op("Sum", gradient, axes), shape)
    added, stretched = plan
    if stretched:
        gradient = build_op("Sum", gradient, stretched, keep_dims=True)
    return build_op("Sum", gradient, added) if added else gradient


def _stretched_axes(
    own: shapes.Shape, others: list[shapes.Shape]
) -> tuple[list[int], list[int]] | None:
    """The result's axes that the operand lacks, and those where it has size 1; None if unsure."""
    known = [shape for shape in others if shape is not None]
    if own is None or len(known) < len(others):
        return None
    rank = max(len(shape) for shape in (own, *known))
    stretched = []
    for axis in range(-len(own), 0):
        if any(len(shape) >= -axis and shape[axis] != 1 for shape in known):
            if own[axis] is None:
                return None
            if own[axis] == 1:
                stretched.append(rank + axis)
    return list(range(rank - len(own))), stretched
