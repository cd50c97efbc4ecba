"""TensorArray: a list of tensors that lives for one step, which a loop can fill by index.

Its ops share a handle, and are ordered by a scalar `flow` that each passes to the next. The flow
is also the path of the gradient, whose values go into a second array beside the first.
"""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

from tfmini.framework.build import (
    TensorLike,
    build_operation,
    constant,
    convert_to_tensor,
    op_scope,
)
from tfmini.framework.composite import Composite
from tfmini.framework.gradient_rules import gradient, gradient_source, no_gradient
from tfmini.framework.static_value import get_static_value
from tfmini.framework.tensor import Operation, Tensor
from tfmini.framework.tensor_shape import TensorShape
from tfmini_core import dtypes, shapes
from tfmini_core.dtypes import as_dtype
from tfmini_core.shapes import Shape, ShapeAttr

__all__ = ["TensorArray"]


class TensorArray(Composite):
    """Each element is written once. A method that writes returns the array to use from then on."""

    def __init__(
        self,
        dtype: Any,
        size: TensorLike | None = None,
        dynamic_size: bool | None = None,
        clear_after_read: bool | None = None,
        tensor_array_name: str | None = None,
        handle: Tensor | None = None,
        flow: Tensor | None = None,
        infer_shape: bool = True,
        element_shape: Any = None,
        colocate_with_first_write_call: bool = True,
        name: str | None = None,
    ) -> None:
        self.dtype = as_dtype(dtype).base_dtype
        self.dynamic_size = bool(dynamic_size)
        self._infer_shape = infer_shape
        # Each write returns a copy of this object. The copies share this list, so the shape that a
        # write in a loop reveals is known outside it too.
        self._element_shape = [TensorShape(element_shape).static]
        self._length: int | None = None
        if handle is not None:
            creation = (size, dynamic_size, clear_after_read, element_shape)
            if flow is None or any(argument is not None for argument in creation):
                raise ValueError("with a handle, give its flow and no size, shape or options")
            self.handle, self.flow = handle, flow
            return
        if size is None:
            raise ValueError("a TensorArray needs a size; give size=0 with dynamic_size=True")
        op = build_operation(
            "TensorArrayV3",
            size,
            name=name or "TensorArray",
            dtype=self.dtype,
            element_shape=self.element_shape,
            dynamic_size=self.dynamic_size,
            clear_after_read=clear_after_read,
            identical_element_shapes=infer_shape,
            tensor_array_name=tensor_array_name,
        )
        self.handle, self.flow = op.outputs
        length = None if dynamic_size else get_static_value(op.inputs[0])
        self._length = None if length is None else int(length)

    @property
    def element_shape(self) -> TensorShape:
        return TensorShape(self._element_shape[0])

    def components(self) -> list[Tensor]:
        return [self.flow]

    def with_components(self, tensors: Sequence[Tensor]) -> TensorArray:
        array = copy.copy(self)
        (array.flow,) = tensors
        return array

    def fetched(self, values: Sequence[Any]) -> Any:
        raise TypeError("a TensorArray cannot be fetched; fetch its stack() or one read()")

    def identity(self) -> TensorArray:
        """The same array, after the open control dependencies."""
        return self.with_components(build_operation("Identity", self.flow).outputs)

    def grad(self, source: str, flow: Tensor | None = None, name: str | None = None) -> TensorArray:
        """The array of gradients named `source`, in which writes to one index add up."""
        after = self if flow is None else self.with_components([flow])
        handle, flow = after._apply("TensorArrayGradV3", name=name, source=source).outputs
        return TensorArray(self.dtype, handle=handle, flow=flow, infer_shape=False)

    def read(self, index: TensorLike, name: str | None = None) -> Tensor:
        (value,) = self._apply("TensorArrayReadV3", index, name=name, dtype=self.dtype).outputs
        value.set_shape(self.element_shape)
        return value

    def write(self, index: TensorLike, value: TensorLike, name: str | None = None) -> TensorArray:
        with op_scope(name, "TensorArrayWrite", [self.handle]):
            value = self._element(value)
            self._merge_element_shape(value.static_shape)
            return self.with_components(self._apply("TensorArrayWriteV3", index, value).outputs)

    def stack(self, name: str | None = None) -> Tensor:
        """All the elements, along a new first axis."""
        with op_scope(name, "TensorArrayStack", [self.handle]):
            count = self.size() if self._length is None else self._length
            return self.gather(_count_to(count))

    def gather(self, indices: TensorLike, name: str | None = None) -> Tensor:
        attrs: dict[str, Any] = {"dtype": self.dtype, "element_shape": self.element_shape}
        return self._apply("TensorArrayGatherV3", indices, name=name, **attrs).outputs[0]

    def concat(self, name: str | None = None) -> Tensor:
        """All the elements, joined along their first axis."""
        shape = self._element_shape[0]
        rest = ShapeAttr(shape[1:] if shape else None)
        op = self._apply(
            "TensorArrayConcatV3", name=name, dtype=self.dtype, element_shape_except0=rest
        )
        if shape and shape[0] is not None and self._length is not None:
            op.outputs[0].set_shape((shape[0] * self._length, *shape[1:]))
        return op.outputs[0]

    def unstack(self, value: TensorLike, name: str | None = None) -> TensorArray:
        """Writes `value[i]` to each index `i`."""
        with op_scope(name, "TensorArrayUnstack", [self.handle]):
            value = self._element(value)
            return self.scatter(_count_to(leading_size(value)), value)

    def scatter(
        self, indices: TensorLike, value: TensorLike, name: str | None = None
    ) -> TensorArray:
        with op_scope(name, "TensorArrayScatter", [self.handle]):
            value = self._element(value)
            self._merge_element_shape(value.shape[1:].static)
            return self.with_components(self._apply("TensorArrayScatterV3", indices, value).outputs)

    def split(self, value: TensorLike, lengths: TensorLike, name: str | None = None) -> TensorArray:
        """Writes runs of rows of `value`, with these lengths, to the indices in turn."""
        with op_scope(name, "TensorArraySplit", [self.handle]):
            value = self._element(value)
            lengths = convert_to_tensor(lengths, preferred_dtype=dtypes.int64, name="lengths")
            known = get_static_value(lengths)
            sizes = set() if known is None else set(known.tolist())
            if len(sizes) == 1 and value.static_shape:
                self._merge_element_shape((sizes.pop(), *value.static_shape[1:]))
            if lengths.dtype.base_dtype is not dtypes.int64:
                (lengths,) = build_operation("Cast", lengths, DstT=dtypes.int64).outputs
            return self.with_components(self._apply("TensorArraySplitV3", value, lengths).outputs)

    def size(self, name: str | None = None) -> Tensor:
        if self._length is None:
            return self._apply("TensorArraySizeV3", name=name).outputs[0]
        with self.handle.graph.as_default():
            return constant(self._length, name=name)

    def close(self, name: str | None = None) -> Operation:
        """Frees the elements before the step ends."""
        with self.handle.graph.colocate_with(self.handle, ignore_existing=True):
            return build_operation("TensorArrayCloseV3", self.handle, name=name)

    def _apply(self, op_type: str, *inputs: Any, **attrs: Any) -> Operation:
        with self.handle.graph.colocate_with(self.handle, ignore_existing=True):
            return build_operation(op_type, self.handle, *inputs, self.flow, **attrs)

    def _element(self, value: TensorLike) -> Tensor:
        tensor = convert_to_tensor(value, preferred_dtype=self.dtype, name="value")
        if tensor.dtype.base_dtype is not self.dtype:
            raise ValueError(
                f"the TensorArray holds {self.dtype.name}, but '{tensor.name}' is "
                f"{tensor.dtype.base_dtype.name}; convert it with tf.cast"
            )
        return tensor

    def _merge_element_shape(self, shape: Shape) -> None:
        what = "the shapes of a TensorArray's elements (unless infer_shape=False)"
        merged = shapes.merge(self._element_shape[0], shape, what)
        if self._infer_shape:
            self._element_shape[0] = merged


def leading_size(value: Tensor) -> int | Tensor:
    """The size of the first axis, as a number where it is known."""
    shape = shapes.with_rank_at_least(value.static_shape, 1, f"the shape of '{value.name}'")
    size = shape[0] if shape else None
    return build_operation("Shape", value).outputs[0][0] if size is None else size


def _count_to(count: int | Tensor) -> Tensor:
    return build_operation("Range", 0, count, 1, name="range").outputs[0]


no_gradient("TensorArrayV3", "TensorArraySizeV3", "TensorArrayCloseV3")


def _gradients_of(op: Operation, flow: Tensor) -> TensorArray:
    dtype = op.attrs.get("dtype") or op.attrs["T"]
    return TensorArray(dtype, handle=op.inputs[0], flow=flow).grad(gradient_source.get())


@gradient("TensorArrayGradV3")
def _look_up_grad(op: Operation, _: None, flow: Tensor) -> tuple[None, Tensor]:
    return None, flow


@gradient("TensorArrayReadV3")
def _read_grad(op: Operation, g: Tensor) -> tuple[None, None, Tensor]:
    _, index, flow = op.inputs
    return None, None, _gradients_of(op, flow).write(index, g).flow


@gradient("TensorArrayWriteV3")
def _write_grad(op: Operation, flow: Tensor) -> tuple[None, None, Tensor, Tensor]:
    return None, None, _gradients_of(op, flow).read(op.inputs[1]), flow


@gradient("TensorArrayGatherV3")
def _gather_grad(op: Operation, g: Tensor) -> tuple[None, None, Tensor]:
    _, indices, flow = op.inputs
    return None, None, _gradients_of(op, flow).scatter(indices, g).flow


@gradient("TensorArrayScatterV3")
def _scatter_grad(op: Operation, flow: Tensor) -> tuple[None, None, Tensor, Tensor]:
    _, indices, value, _ = op.inputs
    array = _gradients_of(op, flow)
    array._element_shape[0] = value.shape[1:].static  # a gather of no indices cannot infer it
    return None, None, array.gather(indices), flow


@gradient("TensorArrayConcatV3")
def _concat_grad(op: Operation, g: Tensor, _: None) -> tuple[None, Tensor]:
    return None, _gradients_of(op, op.inputs[1]).split(g, op.outputs[1]).flow


@gradient("TensorArraySplitV3")
def _split_grad(op: Operation, flow: Tensor) -> tuple[None, Tensor, None, Tensor]:
    return None, _gradients_of(op, flow).concat(), None, flow
