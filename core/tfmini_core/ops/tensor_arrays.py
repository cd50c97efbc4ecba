"""TensorArrays and stacks: the memory of a loop, which lasts for one step."""

from collections.abc import Mapping
from typing import Any

from tfmini_core import shapes
from tfmini_core.dtypes import DType
from tfmini_core.schema import Effect, ShapeContext, ShapeRule, define, scalar_shape, unknown_shape
from tfmini_core.shapes import Shape, ShapeAttr

HANDLE_SHAPE = (2,)  # TensorFlow's, whose handle was once a container and a name
_ANY_SHAPE = ShapeAttr(None)


def _create(c: ShapeContext) -> list[Shape]:
    shapes.with_rank(c.inputs[0], 0, "the shape of size")
    return [HANDLE_SHAPE, ()]


def _at_index(result: Shape) -> ShapeRule:
    def rule(c: ShapeContext) -> Shape:
        shapes.with_rank(c.inputs[1], 0, "the shape of index")
        return result

    return rule


def _gather(c: ShapeContext) -> Shape:
    indices = shapes.with_rank(c.inputs[1], 1, "the shape of indices")
    return shapes.concatenate(indices, c.attrs["element_shape"].dims)


def _scatter(c: ShapeContext) -> Shape:
    (count,) = shapes.with_rank(c.inputs[1], 1, "the shape of indices")
    value = shapes.with_rank_at_least(c.inputs[2], 1, "the shape of value")
    shapes.merge_dim(count, value[0] if value else None, "the numbers of indices and of rows")
    return ()


def _concat(c: ShapeContext) -> list[Shape]:
    return [shapes.concatenate((None,), c.attrs["element_shape_except0"].dims), (None,)]


def _split(c: ShapeContext) -> Shape:
    shapes.with_rank_at_least(c.inputs[1], 1, "the shape of value")
    shapes.with_rank(c.inputs[2], 1, "the shape of lengths")
    return ()


def _define(
    name: str, signature: str, rule: ShapeRule, attrs: Mapping[str, Any] | None = None
) -> None:
    define(name, signature, rule, attrs, Effect.STATEFUL)


_define(
    "TensorArrayV3",
    "size: int32 -> handle: resource, flow: float32",
    _create,
    {
        "dtype": DType,
        "element_shape": _ANY_SHAPE,
        "dynamic_size": False,
        "clear_after_read": True,
        "identical_element_shapes": False,
        "tensor_array_name": "",
    },
)
_define(
    "TensorArrayGradV3",
    "handle: resource, flow_in: float32 -> grad_handle: resource, flow_out: float32",
    lambda c: [HANDLE_SHAPE, ()],
    {"source": str},
)
_define(
    "TensorArrayWriteV3",
    "handle: resource, index: int32, value: T, flow_in: float32 -> flow_out: float32",
    _at_index(()),
)
_define(
    "TensorArrayReadV3",
    "handle: resource, index: int32, flow_in: float32 -> value: dtype",
    _at_index(None),
)
_define(
    "TensorArrayGatherV3",
    "handle: resource, indices: int32, flow_in: float32 -> value: dtype",
    _gather,
    {"element_shape": _ANY_SHAPE},
)
_define(
    "TensorArrayScatterV3",
    "handle: resource, indices: int32, value: T, flow_in: float32 -> flow_out: float32",
    _scatter,
)
_define(
    "TensorArrayConcatV3",
    "handle: resource, flow_in: float32 -> value: dtype, lengths: int64",
    _concat,
    {"element_shape_except0": _ANY_SHAPE},
)
_define(
    "TensorArraySplitV3",
    "handle: resource, value: T, lengths: int64, flow_in: float32 -> flow_out: float32",
    _split,
)
_define("TensorArraySizeV3", "handle: resource, flow_in: float32 -> size: int32", scalar_shape)
_define("TensorArrayCloseV3", "handle: resource ->", unknown_shape)

_define(
    "StackV2",
    "max_size: int32 -> handle: resource",
    lambda c: _create(c)[0],
    {"elem_type": DType, "stack_name": ""},
)
_define(
    "StackPushV2",
    "handle: resource, elem: T -> output: T",
    lambda c: c.inputs[1],
    {"swap_memory": False},
)
_define("StackPopV2", "handle: resource -> elem: elem_type", unknown_shape)
_define("StackCloseV2", "handle: resource ->", unknown_shape)
