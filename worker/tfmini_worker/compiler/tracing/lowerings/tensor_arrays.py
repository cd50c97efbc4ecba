"""Lowers TensorArrays to lists. Every misuse fails a check, and NumPy's kernels say what it is."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from tfmini_core import shapes
from tfmini_core.dtypes import DType
from tfmini_core.graph.ir import Node
from tfmini_core.shapes import ShapeAttr
from tfmini_worker.compiler.ir import primitives as p
from tfmini_worker.compiler.ir.program import IrList, IrTensor
from tfmini_worker.compiler.ir.sizes import Size
from tfmini_worker.compiler.tracing.lowering import lowering
from tfmini_worker.compiler.tracing.lowerings.lists import Contents, holds_numbers, with_symbols
from tfmini_worker.compiler.tracing.lowerings.segments import are_distinct
from tfmini_worker.compiler.tracing.scopes import InvalidInputs, Unsupported
from tfmini_worker.compiler.tracing.trace import Tracer
from tfmini_worker.state.tensor_arrays import TensorArray

Declared: TypeAlias = "Sequence[Size | None] | None"


@dataclass(eq=False)
class TracedArray:
    contents: Contents
    length: Size | None  # None if it grows
    declared: Declared = None
    clears: bool = False
    primal: TracedArray | None = None  # set in an array of gradients, where writes add up
    is_written: bool = False
    gradients: dict[str, TracedArray] = field(default_factory=dict)
    create: Callable[[], TensorArray] | None = None  # makes the real one, if it leaves the program

    def adopt(self, source: str, gradient: TracedArray) -> None:
        self.gradients[source], gradient.primal, gradient.length = gradient, self, self.length
        if self.contents.shape is not None:
            gradient.contents.note(self.contents.shape, self.contents.lst.dtype)

    @property
    def is_declared(self) -> bool:
        """Whether NumPy's kernels would know the shape of a tensor that was never written."""
        return self.declared is not None and None not in self.declared

    def size(self, t: Tracer) -> Size:
        if self.length is not None:
            return self.length
        symbol = t.symbol()
        t.add(
            p.ToSize(), [t.apply(p.ListLength(self.contents.lst), [], np.int64, ())], binds=[symbol]
        )
        return symbol.size


def _traced(handle: Any) -> TracedArray:
    if not isinstance(handle, TracedArray):
        raise Unsupported("its TensorArray is also used by nodes that are not compiled with it")
    return handle


def _flow(t: Tracer) -> IrTensor:
    return t.constant(0, np.float32)


def _as_declared(t: Tracer, x: IrTensor, declared: Declared, skipped: int = 0) -> IrTensor:
    if declared is None:
        return x
    own = x.shape[skipped:]
    if len(own) != len(declared):
        raise InvalidInputs("the rank of its elements is not the one declared")
    return t.conform(
        x, (*x.shape[:skipped], *(a if b is None else b for a, b in zip(own, declared)))
    )


@lowering("TensorArrayV3", accepts=holds_numbers, any_types=True)
def create(
    t: Tracer, size: IrTensor, *, dtype: DType, element_shape: ShapeAttr, node: Node
) -> list[Any]:
    lst = IrList(dtype.numpy, is_uniform=node.attrs["identical_element_shapes"])
    contents, (length,) = Contents.create(t, lst), t.dimensions(size)
    t.add(p.ListResize(lst, length))
    if shapes.is_known(element_shape.dims):
        contents.note(element_shape.dims, dtype.numpy)
    names = ("dynamic_size", "clear_after_read", "identical_element_shapes")
    grows, clears, _ = options = [node.attrs[name] for name in names]
    make = functools.partial(TensorArray, node.name, dtype, 0, element_shape.dims, *options)
    array = TracedArray(
        contents, None if grows else length, element_shape.dims, clears, create=make
    )
    return [array, _flow(t)]


@lowering("TensorArrayGradV3", any_types=True)
def gradients(t: Tracer, handle: Any, flow: IrTensor, *, source: str) -> list[Any]:
    primal = _traced(handle)
    if source not in primal.gradients:
        with t.at(t.scope_of(primal.contents.lst)):
            contents = Contents.create(t, IrList(primal.contents.lst.dtype))
            if primal.length is not None:
                t.add(p.ListResize(contents.lst, primal.length))
        primal.adopt(source, TracedArray(contents, primal.length, primal.declared))
    found = primal.gradients[source]
    if found.length is None:
        t.add(p.ListResize(found.contents.lst, primal.size(t)))
    return [found, _flow(t)]


def _put(t: Tracer, array: TracedArray, places: IrTensor, x: IrTensor, replaces: bool) -> IrTensor:
    x = _as_declared(t, x, array.declared, places.rank)
    known = array.contents.shape
    if array.primal and known is not None and len(known) == x.rank - places.rank:
        pairs = zip(x.shape[places.rank :], array.contents.known_shape(t))
        x = t.conform(x, (*places.shape, *(own if size is None else size for own, size in pairs)))
    array.contents.note(x.shape[places.rank :], x.dtype)
    array.is_written = True
    grows = array.length is None and array.primal is None
    t.add(p.ListSet(array.contents.lst, grows, replaces), [t.cast(places, np.int32), x])
    return _flow(t)


def _is_filled(t: Tracer, array: TracedArray, index: IrTensor) -> IrTensor:
    return t.apply(p.ListHas(array.contents.lst), [index], bool, ())


@lowering("TensorArrayWriteV3", accepts=holds_numbers, any_types=True)
def write(t: Tracer, handle: Any, index: IrTensor, value: IrTensor, flow: IrTensor) -> IrTensor:
    array = _traced(handle)
    if array.primal is not None:
        is_filled, earlier = _is_filled(t, array, index), IrTensor(value.dtype, value.shape)
        array.contents.lst.rank = array.contents.lst.rank or value.rank
        with t.provided(is_filled):
            t.add(p.ListGet(array.contents.lst, clears=False), [index], [earlier])
            both = t.map(lambda e, x, y: x + y, earlier, value)
        value = t.choose(is_filled, both, value)
    return _put(t, array, index, value, replaces=array.primal is not None)


@lowering("TensorArrayScatterV3", accepts=holds_numbers, any_types=True)
def scatter(t: Tracer, handle: Any, indices: IrTensor, value: IrTensor, flow: IrTensor) -> IrTensor:
    array, value = _traced(handle), t.conform(value, (*indices.shape, *value.shape[1:]))
    is_in_loop = t.here.depth > t.scope_of(array.contents.lst).depth
    adds = array.primal is not None and (array.is_written or is_in_loop)
    if adds:
        known = indices.known
        if not (are_distinct(indices) or (known is not None and len({*known}) == len(known))):
            raise Unsupported("its gradients add up at indices that may repeat")
        earlier = IrTensor(value.dtype, value.shape)
        array.contents.lst.rank = array.contents.lst.rank or value.rank - 1
        t.add(p.ListGather(array.contents.lst, False, has_zeros=True), [indices], [earlier])
        value = t.map(lambda e, x, y: x + y, earlier, value)
    return _put(t, array, indices, value, replaces=adds)


@lowering("TensorArrayReadV3", accepts=holds_numbers, any_types=True)
def read(t: Tracer, handle: Any, index: IrTensor, flow: IrTensor, *, dtype: DType) -> IrTensor:
    array = _readable(handle, dtype)
    contents, get = array.contents, p.ListGet(array.contents.lst, array.clears)
    shape = [size for size in contents.known_shape(t) if size is not None]
    if len(shape) != contents.lst.rank or not (array.primal or array.is_declared):
        return contents.take(t, get, index)
    is_filled = _is_filled(t, array, index)
    with t.provided(is_filled):
        value = contents.take(t, get, index)
    return t.choose(is_filled, value, t.full(shape, 0, value.dtype))


@lowering("TensorArrayGatherV3", accepts=holds_numbers, any_types=True)
def gather(
    t: Tracer,
    handle: Any,
    indices: IrTensor,
    flow: IrTensor,
    *,
    dtype: DType,
    element_shape: ShapeAttr,
) -> IrTensor:
    array = _readable(handle, dtype)
    lst, is_declared = array.contents.lst, array.is_declared
    if not (is_declared or array.primal):  # then NumPy learns the shape from a tensor in the array
        t.assume_at_least(indices.size, 1)
        t.require(lambda e, is_filled: is_filled, _is_filled(t, array, t.index(indices, 0)))
    has_zeros = is_declared or lst.is_uniform or array.primal is not None
    primitive = p.ListGather(lst, array.clears, has_zeros)
    rows = array.contents.take(t, primitive, indices, rows=indices.shape)
    return _as_declared(t, rows, element_shape.dims, 1)


@lowering("TensorArrayConcatV3", accepts=holds_numbers, any_types=True)
def concat(
    t: Tracer, handle: Any, flow: IrTensor, *, dtype: DType, element_shape_except0: ShapeAttr
) -> list[IrTensor]:
    array = _readable(handle, dtype)
    known, count = array.contents.known_shape(t), array.size(t)
    if not known:
        raise InvalidInputs("scalars cannot be joined")
    if not shapes.is_known(element_shape_except0.dims):  # NumPy then needs a tensor to tell it
        t.assume_at_least(count, 1)
    shape, symbols = with_symbols(t, [None, *known[1:]])
    joined, lengths = IrTensor(dtype.numpy, shape), IrTensor(np.dtype(np.int64), (count,))
    t.add(p.ListConcatenate(array.contents.lst, array.clears), [], [joined, lengths], symbols)
    return [_as_declared(t, joined, element_shape_except0.dims, 1), lengths]


@lowering("TensorArraySizeV3", any_types=True)
def size(t: Tracer, handle: Any, flow: IrTensor) -> IrTensor:
    return t.from_size(_traced(handle).size(t), np.int32)


def _readable(handle: Any, dtype: DType) -> TracedArray:
    array = _traced(handle)
    if array.contents.lst.dtype != dtype.numpy:
        raise InvalidInputs("its TensorArray holds another type")
    return array
