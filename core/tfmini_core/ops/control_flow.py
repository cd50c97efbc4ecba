"""TensorFlow's control-flow primitives. The master turns each frame of them into one `_While`."""

import functools

from tfmini_core import shapes
from tfmini_core.schema import ShapeContext, define, same_shape, scalar_shape, unknown_shape
from tfmini_core.shapes import Shape


def _switch(c: ShapeContext) -> Shape:
    shapes.with_rank(c.inputs[1], 0, "the predicate's shape")
    return c.inputs[0]


def _merge(c: ShapeContext) -> list[Shape]:
    return [functools.reduce(shapes.relax, c.inputs), ()]


_FRAME = {"frame_name": str, "is_constant": False, "parallel_iterations": 10}

for _prefix, _T in (("", "T"), ("Ref", "ref T")):
    define(
        f"{_prefix}Switch",
        f"data: {_T}, pred: bool -> output_false: {_T}, output_true: {_T}",
        _switch,
    )
    define(f"{_prefix}Enter", f"data: {_T} -> output: {_T}", same_shape, _FRAME)

define("RefIdentity", "input: ref T -> output: ref T", same_shape)
define("Merge", "inputs: N*T -> output: T, value_index: int32", _merge)
define("Exit", "data: T -> output: T", same_shape)
define("NextIteration", "data: T -> output: T", same_shape)
define("LoopCond", "input: bool -> output: bool", scalar_shape)
define("ControlTrigger", "->", unknown_shape)
