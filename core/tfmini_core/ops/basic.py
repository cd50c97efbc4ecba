"""Where values enter a graph, and the ops that only pass them on."""

import numpy as np

from tfmini_core import shapes
from tfmini_core.schema import (
    Effect,
    ShapeContext,
    declared_shape,
    define,
    same_shape,
    unknown_shape,
)
from tfmini_core.shapes import Shape, ShapeAttr


def _with_default(c: ShapeContext) -> Shape:
    shapes.merge(c.inputs[0], declared_shape(c), "the shapes of the default and the placeholder")
    return declared_shape(c)


define("Const", "-> output: dtype", lambda c: c.attrs["value"].shape, {"value": np.ndarray})
define(
    "Placeholder", "-> output: dtype", declared_shape, {"shape": ShapeAttr(None)}, Effect.STATEFUL
)
define(
    "PlaceholderWithDefault", "input: dtype -> output: dtype", _with_default, {"shape": ShapeAttr}
)
define("NoOp", "->", unknown_shape)
define("Identity", "input: T -> output: T", same_shape)
define("IdentityN", "input: *T -> output: *T", lambda c: list(c.inputs))
define("StopGradient", "input: T -> output: T", same_shape)
define("PreventGradient", "input: T -> output: T", same_shape, {"message": ""})
