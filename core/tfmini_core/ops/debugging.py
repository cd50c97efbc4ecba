"""Ops that check or show values."""

from tfmini_core import dtypes, shapes
from tfmini_core.schema import Effect, ShapeContext, Trait, define, same_shape, scalar_shape
from tfmini_core.shapes import Shape


def _of_scalar(c: ShapeContext) -> Shape:
    return shapes.with_rank(c.inputs[0], 0, "the shape of the first input")


def _format(c: ShapeContext) -> Shape:
    slots = c.attrs["template"].count(c.attrs["placeholder"])
    shapes.merge_dim(slots, len(c.inputs), "the numbers of placeholders and of tensors")
    return scalar_shape(c)


define(
    "Assert",
    "condition: bool, data: *T ->",
    _of_scalar,
    {"summarize": 3},
    Effect.STATEFUL,
    Trait.LIGHT,
)
define(
    "CheckNumerics",
    "tensor: T -> output: T",
    same_shape,
    {"T": dtypes.FLOATS, "message": str},
    Effect.STATEFUL,
)
define(
    "Print",
    "input: T, data: *U -> output: T",
    same_shape,
    {"message": "", "first_n": -1, "summarize": 3},
    Effect.STATEFUL,
)
define(
    "PrintV2",
    "input: string ->",
    _of_scalar,
    {"output_stream": "stderr", "end": "\n"},
    Effect.STATEFUL,
)
define(
    "StringFormat",
    "inputs: *T -> output: string",
    _format,
    {"template": "%s", "placeholder": "%s", "summarize": 3},
)
