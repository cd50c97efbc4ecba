"""Lowers the stacks on which a loop keeps its values for its gradient."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tfmini_core import dtypes
from tfmini_core.dtypes import Array, DType
from tfmini_core.graph.ir import Node
from tfmini_worker.compiler.ir import primitives as p
from tfmini_worker.compiler.ir.program import IrList, IrTensor
from tfmini_worker.compiler.ir.sizes import Size
from tfmini_worker.compiler.tracing.lowering import lowering, native_types
from tfmini_worker.compiler.tracing.lowerings.lists import Contents
from tfmini_worker.compiler.tracing.lowerings.tensor_arrays import TracedArray
from tfmini_worker.compiler.tracing.scopes import InvalidInputs, Unsupported
from tfmini_worker.compiler.tracing.trace import Tracer
from tfmini_worker.state.tensor_arrays import Stack


@dataclass(eq=False)
class TracedStack:
    contents: Contents
    pushed: list[Any] = field(default_factory=list)  # one for each push; None for an unknown tensor
    is_popped: bool = False
    create: Callable[[], Stack] | None = None  # makes the real Stack, if it leaves the program


def _traced(handle: Any) -> TracedStack:
    if not isinstance(handle, TracedStack):
        raise Unsupported("its stack is also used by nodes that are not compiled with it")
    return handle


def _is_for_numbers_or_arrays(node: Node) -> bool:
    return node.attrs["elem_type"] in (*native_types(node.device), dtypes.resource)


@lowering("StackV2", static=[0], accepts=_is_for_numbers_or_arrays, any_types=True)
def create(t: Tracer, max_size: Array, *, elem_type: DType) -> TracedStack:
    dtype = np.dtype(np.int64) if elem_type is dtypes.resource else elem_type.numpy
    make = (
        None if elem_type is dtypes.resource else functools.partial(Stack, elem_type, int(max_size))
    )
    return TracedStack(Contents.create(t, IrList(dtype, max_length=int(max_size))), create=make)


@lowering("StackPushV2", any_types=True)
def push(t: Tracer, handle: Any, value: Any) -> Any:
    """Of an inner loop's TensorArray only the length is pushed, as the gradient reads no more."""
    stack = _traced(handle)
    if stack.is_popped or not isinstance(value, IrTensor | TracedArray):
        raise Unsupported("it is not used as the stack of a gradient is")
    kept = value if isinstance(value, IrTensor) else t.from_size(value.size(t))
    stack.contents.note(kept.shape, kept.dtype)
    stack.pushed.append(value)
    t.add(p.ListPush(stack.contents.lst), [kept], can_fail=stack.contents.lst.max_length >= 0)
    return value


@lowering("StackPopV2", any_types=True)
def pop(t: Tracer, handle: Any, *, elem_type: DType) -> Any:
    stack = _traced(handle)
    contents, stack.is_popped = stack.contents, True
    if not stack.pushed or isinstance(stack.pushed[-1], TracedArray) != (
        elem_type is dtypes.resource
    ):
        raise Unsupported("it is not used as the stack of a gradient is")
    if isinstance(array := stack.pushed[-1], TracedArray):
        return _stand_in(t, array, t.size(contents.take(t, p.ListPop(contents.lst))))
    if contents.lst.dtype != elem_type.numpy:
        raise InvalidInputs("its stack holds another type")
    is_gradient = t.here.depth > t.scope_of(contents.lst).depth
    return (is_gradient and _invariant(t, stack)) or contents.take(t, p.ListPop(contents.lst))


def _invariant(t: Tracer, stack: TracedStack) -> IrTensor | None:
    """The value that every iteration pushed, if known. This keeps shapes off the stack."""
    if None in stack.pushed:
        return None
    first: IrTensor = stack.pushed[0]
    if all(x is first for x in stack.pushed) and stack.contents.is_invariant(t, first):
        return first
    elements = [t.known_elements(x) for x in stack.pushed]
    forms = {None if x is None else (x.shape, *x.flat) for x in elements}
    if len(forms) > 1 or elements[0] is None or first.dtype.kind != "i":
        return None
    sizes = list(elements[0].flat)
    if not all(stack.contents.is_invariant(t, size) for size in sizes):
        return None
    return t.reshape(t.from_sizes(sizes, first.dtype), first.shape)


def _stand_in(t: Tracer, array: TracedArray, length: Size) -> TracedArray:
    """An empty array with the type and shape of `array`. Reading from it fails."""
    contents = Contents.create(t, IrList(array.contents.lst.dtype))
    if array.contents.shape is not None:
        contents.note(array.contents.shape, contents.lst.dtype)
    return TracedArray(contents, length, array.declared)
