"""Variables, and the ops that set the whole of one."""

from tfmini_core import dtypes, shapes
from tfmini_core.schema import (
    Effect,
    ShapeContext,
    declared_shape,
    define,
    scalar_shape,
)
from tfmini_core.shapes import Shape, ShapeAttr


def _update(c: ShapeContext) -> Shape:
    return shapes.merge(c.inputs[0], c.inputs[1], "the shapes of the variable and the value")


def _assign(c: ShapeContext) -> Shape:
    return _update(c) if c.attrs["validate_shape"] else c.inputs[1]


define(
    "VariableV2",
    "-> ref: ref dtype",
    declared_shape,
    {"shape": ShapeAttr, "container": "", "shared_name": ""},
    Effect.HANDLE,
)
define(
    "IsVariableInitialized",
    "ref: ref dtype -> is_initialized: bool",
    scalar_shape,
    effect=Effect.READS,
)
define(
    "Assign",
    "ref: ref T, value: T -> output_ref: ref T",
    _assign,
    {"validate_shape": True, "use_locking": True},
    Effect.WRITES,
)
for _name in ("AssignAdd", "AssignSub"):
    define(
        _name,
        "ref: ref T, value: T -> output_ref: ref T",
        _update,
        {"T": dtypes.NUMBERS, "use_locking": False},
        Effect.WRITES,
    )
