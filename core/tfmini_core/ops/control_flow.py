"""TensorFlow's control-flow primitives. The master turns each frame of them into one `_While`."""

import functools

from tfmini_core import shapes
from tfmini_core.schema import ShapeContext, Trait, define, same_shape, scalar_shape, unknown_shape
from tfmini_core.shapes import Shape


def _switch(c: ShapeContext) -> Shape:
    shapes.with_rank(c.inputs[1], 0, "the predicate's shape")
    return c.inputs[0]


def _merge(c: ShapeContext) -> list[Shape]:
    return [functools.reduce(shapes.relax, c.inputs), ()]


_FRAME = {"frame_name": str, "is_constant": False, "parallel_iterations": 10}

_light = functools.partial(define, traits=Trait.LIGHT)

_light("Switch", "data: T, pred: bool -> output_false: T, output_true: T", _switch)
_light("Merge", "inputs: N*T -> output: T, value_index: int32", _merge)
_light("Enter", "data: T -> output: T", same_shape, _FRAME)
_light("Exit", "data: T -> output: T", same_shape)
_light("NextIteration", "data: T -> output: T", same_shape)
_light("LoopCond", "input: bool -> output: bool", scalar_shape)
_light("ControlTrigger", "->", unknown_shape)

define("RefSwitch", "data: ref T, pred: bool -> output_false: ref T, output_true: ref T", _switch)
define("RefEnter", "data: ref T -> output: ref T", same_shape, _FRAME)
define("RefIdentity", "input: ref T -> output: ref T", same_shape)
