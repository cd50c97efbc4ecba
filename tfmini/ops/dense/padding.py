"""Padding a tensor's edges."""

from __future__ import annotations

import numbers

from tfmini.framework.build import TensorLike, build_op
from tfmini.framework.gradient_rules import gradient
from tfmini.framework.tensor import Operation, Tensor
from tfmini.ops.dense import array, math

__all__ = ["pad"]


def pad(
    tensor: TensorLike,
    paddings: TensorLike,
    mode: str = "CONSTANT",
    name: str | None = None,
    constant_values: TensorLike = 0,
) -> Tensor:
    """Adds `paddings[i] = (before, after)` elements to axis i: a constant, or a mirror image."""
    if mode.upper() in ("REFLECT", "SYMMETRIC"):
        return build_op("MirrorPad", tensor, paddings, mode=mode.upper(), name=name)
    if mode.upper() != "CONSTANT":
        raise ValueError(f"mode must be 'CONSTANT', 'REFLECT' or 'SYMMETRIC', but is {mode!r}")
    if isinstance(constant_values, numbers.Number) and not constant_values:
        return build_op("Pad", tensor, paddings, name=name)
    return build_op("PadV2", tensor, paddings, constant_values, name=name)


@gradient("Pad", "PadV2")
def _pad_grad(op: Operation, g: Tensor) -> list[Tensor | None]:
    x, paddings = op.inputs[:2]
    before = array.unstack(paddings, 2, axis=1)[0]
    inside = array.slice(g, before, array.shape(x, out_type=before.dtype))
    if op.type == "Pad":
        return [inside, None]
    margins = pad(array.zeros_like(x), paddings, constant_values=1)
    return [inside, None, math.reduce_sum(g * margins)]


@gradient("MirrorPad", "MirrorPadGrad")
def _mirror_pad_grad(op: Operation, g: Tensor) -> tuple[Tensor, None]:
    adjoint = "MirrorPadGrad" if op.type == "MirrorPad" else "MirrorPad"
    return build_op(adjoint, g, op.inputs[1], mode=op.attrs["mode"]), None
