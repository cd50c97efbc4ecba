"""Where values enter a graph, and the ops that only pass them on."""

from functools import partial

import numpy as np

from tfmini_core import shapes
from tfmini_core.schema import (
    Effect,
    ShapeContext,
    Trait,
    declared_shape,
    define,
    same_shape,
    unknown_shape,
)
from tfmini_core.shapes import Shape, ShapeAttr

_light = partial(define, traits=Trait.LIGHT)


def _with_default(c: ShapeContext) -> Shape:
    shapes.merge(c.inputs[0], declared_shape(c), "the shapes of the default and the placeholder")
    return declared_shape(c)


_light("Const", "-> output: dtype", lambda c: c.attrs["value"].shape, {"value": np.ndarray})
_light(
    "Placeholder", "-> output: dtype", declared_shape, {"shape": ShapeAttr(None)}, Effect.STATEFUL
)
_light(
    "PlaceholderWithDefault", "input: dtype -> output: dtype", _with_default, {"shape": ShapeAttr}
)
_light("NoOp", "->", unknown_shape)
_light("Identity", "input: T -> output: T", same_shape)
_light("IdentityN", "input: *T -> output: *T", lambda c: list(c.inputs))
_light("StopGradient", "input: T -> output: T", same_shape)
_light("PreventGradient", "input: T -> output: T", same_shape, {"message": ""})
