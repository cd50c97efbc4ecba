"""Ops that pad a tensor's edges."""

from collections.abc import Sequence

from tfmini_core import shapes
from tfmini_core.attrs import one_of
from tfmini_core.ops.array_shaping import INDEX, checked_sizes, unknown_like
from tfmini_core.schema import ShapeContext, define
from tfmini_core.shapes import Dim, Dims, Shape, show


def pairs(flat: Dims, what: str = "paddings") -> Sequence[tuple[Dim, Dim]]:
    """The (before, after) of each axis."""
    checked_sizes(flat, what)
    return list(zip(flat[::2], flat[1::2]))


def padded(shape: Shape, paddings: Dims, mode: str | None = None) -> Dims:
    margins = pairs(paddings)
    dims = shapes.with_rank(shape, len(margins), f"for {len(margins)} paddings, the input")
    for size, margin in zip(dims, margins):
        if mode and size is not None:
            most = max(size - (mode == "REFLECT"), 0)
            if any(each is not None and each > most for each in margin):
                raise ValueError(
                    f"{mode} can pad a dimension of {size} by {most} at most, not by {show(margin)}"
                )
    return tuple(shapes.total((size, *margin)) for size, margin in zip(dims, margins))


def unpadded(shape: Shape, paddings: Dims, mode: str) -> Dims:
    margins = [shapes.total(margin) for margin in pairs(paddings)]
    dims = shapes.with_rank(shape, len(margins), f"for {len(margins)} paddings, the input")
    result = tuple(None if a is None or b is None else a - b for a, b in zip(dims, margins))
    padded(checked_sizes(result, "the shape without its padding"), paddings, mode)
    return result


def _paddings(c: ShapeContext) -> Dims | None:
    shapes.merge(c.inputs[1], (None, 2), "the shape of paddings and [rank, 2]")
    return c.integers(1)


def _pad(c: ShapeContext) -> Shape:
    for value in c.inputs[2:]:
        shapes.with_rank(value, 0, "constant_values")
    paddings = _paddings(c)
    if paddings is None:
        return unknown_like(c.inputs[0])
    return padded(c.inputs[0], paddings, c.attrs.get("mode"))


def _unpad(c: ShapeContext) -> Shape:
    paddings = _paddings(c)
    if paddings is None:
        return unknown_like(c.inputs[0])
    return unpadded(c.inputs[0], paddings, c.attrs["mode"])


_PADDED = "input: T, paddings: Tpaddings"
_MIRROR = {"Tpaddings": INDEX, "mode": one_of("REFLECT", "SYMMETRIC")}

define("Pad", f"{_PADDED} -> output: T", _pad, {"Tpaddings": INDEX})
define("PadV2", f"{_PADDED}, constant_values: T -> output: T", _pad, {"Tpaddings": INDEX})
define("MirrorPad", f"{_PADDED} -> output: T", _pad, _MIRROR)
define("MirrorPadGrad", f"{_PADDED} -> output: T", _unpad, _MIRROR)
