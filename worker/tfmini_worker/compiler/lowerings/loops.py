"""Lowers a loop by unrolling it, where its number of rounds is known once the shapes are.

TensorArrays and stacks then exist only while the code is made: they are the reference's own
objects, holding tensors. Every round uses the same kernels, so LLVM sees the body once. Any other
loop stays in the executor, which compiles its body by itself.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tfmini_core import shapes
from tfmini_core.dtypes import Array, DType
from tfmini_core.errors import OpError
from tfmini_core.ir import Graph, Node, topological
from tfmini_core.shapes import ShapeAttr
from tfmini_worker.compiler.lowering import NATIVE_TYPES, can_lower, lowering
from tfmini_worker.compiler.lowerings.slicing import joined, pack
from tfmini_worker.compiler.specialize import inline
from tfmini_worker.compiler.tensors import Tensor
from tfmini_worker.compiler.trace import Refusal, Trace, Unknown
from tfmini_worker.kernels import tensor_arrays as reference
from tfmini_worker.kernels.tensor_arrays import Stack, TensorArray

_MOST_ROUNDS = 2048
_MOST_PLAIN_ROUNDS = 32  # a loop that holds no handle can instead be repeated natively
_MOST_NODES = 100_000  # unrolled, in one region


def _has_lowerings(loop: Node) -> bool:
    inner = (node for body in loop.bodies.values() for node in body)
    return all(node.op == "_Arg" or can_lower(node) for node in inner)


@lowering("_While", accepts=_has_lowerings, any_types=True)
def loop(t: Trace, variables: list[Any], captured: list[Any], *, cond: Graph, body: Graph) -> Any:
    inputs = variables + captured
    is_plain = all(isinstance(x, Tensor) for x in inputs)
    nodes = _working_nodes(cond) + _working_nodes(body)
    if t.memo.get("unrolled", 0) + _likely_cost(inputs, nodes) > _MOST_NODES:
        raise Refusal("it is too long to unroll")
    for _ in range((_MOST_PLAIN_ROUNDS if is_plain else _MOST_ROUNDS) + 1):
        (predicate,) = inline(t, cond, variables + captured)
        if not isinstance(predicate, Tensor) or predicate.shape:
            raise Refusal("the predicate is not a scalar")
        if predicate.known is None:
            raise _why_unknown(cond, [] if is_plain else inputs, len(variables))
        if not predicate.known:
            return variables
        t.memo["unrolled"] = t.memo.get("unrolled", 0) + nodes
        if t.memo["unrolled"] > _MOST_NODES:
            raise Refusal("it is too long to unroll")
        variables = inline(t, body, variables + captured)
    raise Refusal("it has too many rounds to unroll")


def _working_nodes(graph: Graph) -> int:
    return sum(bool(node.inputs) for node in graph)


def _likely_cost(inputs: Sequence[Any], nodes: int) -> float:
    """The nodes that unrolling will make, to refuse a loop before the time for that is spent."""
    rounds = max((x.size for x in inputs if isinstance(x, TensorArray)), default=0)
    has_gradient_to_come = any(isinstance(x, Stack) and not x.values for x in inputs)
    return (
        math.inf if rounds > _MOST_ROUNDS else rounds * nodes * (2.5 if has_gradient_to_come else 1)
    )


def _why_unknown(cond: Graph, inputs: Sequence[Any], variable_count: int) -> Exception:
    """A loop up to a bound that is fed or computed can be unrolled once that is known."""
    needed = topological(cond.nodes, [cond.results[0].node])
    for index in (node.attrs["index"] for node in needed if node.op == "_Arg"):
        x = inputs[index] if variable_count <= index < len(inputs) else None
        if isinstance(x, Tensor) and x.size == 1 and x.dtype.kind == "i" and x.known is None:
            return Unknown(x)
    return Refusal("its number of rounds depends on the data")


@dataclass(eq=False)
class _TracedArray(TensorArray):
    trace: Trace = field(kw_only=True)

    def add(self, earlier: Any, value: Any) -> Any:
        return self.trace.map(lambda e, x, y: x + y, earlier, value)

    def zeros(self, shape: tuple[int, ...]) -> Any:
        return self.trace.full(shape, 0, self.dtype.numpy)


@contextmanager
def _using(handle: Any, kind: type) -> Iterator[None]:
    """Leaves every misuse to the reference kernels, which know what to say."""
    if not isinstance(handle, kind):
        raise Refusal("the handle comes from outside the region")
    try:
        yield
    except OpError as error:
        raise Refusal(error.message) from error


def _flow(t: Trace) -> Tensor:
    return t.constant(0, np.float32)


def _holds_numbers(node: Node) -> bool:
    held = [node.attrs[name] for name in ("T", "dtype", "elem_type") if name in node.attrs]
    return all(dtype in NATIVE_TYPES for dtype in held)


@lowering("TensorArrayV3", static=[0], accepts=_holds_numbers, any_types=True)
def create(t: Trace, size: Array, *, node: Node) -> list[Any]:
    names = ("dtype", "element_shape", "dynamic_size", "clear_after_read")
    options = {name: node.attrs[name] for name in (*names, "identical_element_shapes")}
    array, _ = reference.create(size, node=node, **options)
    return [_TracedArray(**vars(array), trace=t), _flow(t)]


@lowering("TensorArrayGradV3", any_types=True)
def gradients(t: Trace, array: Any, flow: Tensor, *, source: str) -> list[Any]:
    with _using(array, _TracedArray):
        return [array.gradient(source), _flow(t)]


@lowering("TensorArrayWriteV3", static=[1], accepts=_holds_numbers, any_types=True)
def write(t: Trace, array: Any, index: Array, value: Tensor, flow: Tensor) -> Tensor:
    with _using(array, _TracedArray):
        array.write([int(index)], [value])
    return _flow(t)


@lowering("TensorArrayScatterV3", static=[1], accepts=_holds_numbers, any_types=True)
def scatter(t: Trace, array: Any, indices: Array, value: Tensor, flow: Tensor) -> Tensor:
    if len(indices) > _MOST_ROUNDS:
        raise Refusal("it has too many elements to unroll")
    with _using(array, _TracedArray):
        array.write(indices.tolist(), [value.sliced(row) for row in range(len(indices))])
    return _flow(t)


@lowering("TensorArrayReadV3", static=[1], accepts=_holds_numbers, any_types=True)
def read(t: Trace, array: Any, index: Array, flow: Tensor, *, dtype: DType) -> Any:
    with _using(array, _TracedArray):
        return array.read([int(index)], dtype)[0]


@lowering("TensorArrayGatherV3", static=[1], accepts=_holds_numbers, any_types=True)
def gather(
    t: Trace, array: Any, indices: Array, flow: Tensor, *, dtype: DType, element_shape: ShapeAttr
) -> Tensor:
    with _using(array, _TracedArray):
        values = array.read(indices.tolist(), dtype)
    shape = shapes.merge(element_shape.dims, array.element_shape)
    for each in {value.shape for value in values}:
        shape = shapes.merge(shape, each)
    if not values:
        raise Refusal("there is nothing to stack")
    return pack(t, values, axis=0, out=(len(values), *values[0].shape))


@lowering("TensorArrayConcatV3", accepts=_holds_numbers, any_types=True)
def concat(
    t: Trace, array: Any, flow: Tensor, *, dtype: DType, element_shape_except0: ShapeAttr
) -> list[Tensor]:
    with _using(array, _TracedArray):
        values = array.read(range(array.size), dtype)
    reference.shape_of_rows(values, element_shape_except0)
    if not values:
        raise Refusal("there is nothing to join")
    return [joined(t, values, 0), t.constant([value.shape[0] for value in values], np.int64)]


@lowering("TensorArraySizeV3", any_types=True)
def size(t: Trace, array: Any, flow: Tensor) -> Tensor:
    with _using(array, _TracedArray):
        return t.constant(array.size, np.int32)


@lowering("StackV2", static=[0], any_types=True)
def create_stack(t: Trace, max_size: Array) -> Stack:
    return reference.create_stack(max_size)


@lowering("StackPushV2", accepts=_holds_numbers, any_types=True)
def push(t: Trace, stack: Any, value: Tensor) -> Any:
    with _using(stack, Stack):
        return reference.push(stack, value)


@lowering("StackPopV2", accepts=_holds_numbers, any_types=True)
def pop(t: Trace, stack: Any) -> Any:
    with _using(stack, Stack):
        return reference.pop(stack)
