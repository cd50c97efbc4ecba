"""How a TensorArray or a stack of the NumPy kernels enters compiled code, and how one leaves it.

That happens where a loop and its gradient lie in different regions, and where code takes over a
loop in mid-run. The code works on a list of its own, which is written back if the run succeeds.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from tfmini_core import dtypes, shapes
from tfmini_core.dtypes import Array, DType
from tfmini_core.graph.ir import Graph, Node
from tfmini_core.shapes import Shape
from tfmini_worker.state.tensor_arrays import Stack, TensorArray

MAX_SPECIALIZED = 8  # the largest argument, in elements, whose value is compiled in
SHARED_LIST = "_is_shared_list"  # marks an argument of a loop's body that stays with NumPy


class ListValue(NamedTuple):
    """A list as a program takes and gives it."""

    length: int
    tensors: dict[int, Array]
    shapes: dict[int, tuple[int, ...]]  # of every index ever written, even if since cleared


@dataclass(frozen=True)
class ListKind:
    """What code for a list is specialised on, as it is on an array's type."""

    dtype: DType
    agreed: tuple[bool, ...] | None  # per axis, whether all tensors agree; None if rank unknown
    max_length: int | None = None  # set for a stack
    grows: bool = False
    clears: bool = False
    is_uniform: bool = False
    declared: Shape = None  # the declared element shape, if it is only partly known
    is_declared: bool = False  # the element shape is fully declared
    first_use: int = 0  # the position of the first argument that is this same list
    primal: tuple[int, str] | None = None  # for gradients: their array's position, and their key


@dataclass(eq=False)
class ListArgument:
    """Gives a list the `dtype` and `shape` by which a signature describes any argument.

    Its shape is its length, and then the sizes that its tensors agree on.
    """

    handle: TensorArray | Stack
    dtype: ListKind
    shape: tuple[int, ...]
    elements: tuple[int, ...] | None = None  # set if a stack holds copies of one shape vector


def as_body(graph: Graph) -> Graph:
    """Marks a loop body's lists to stay with NumPy, as each iteration would have to copy them."""
    marked = {SHARED_LIST: True}
    return graph.with_nodes(n.with_attrs(**marked) if _is_handle(n) else n for n in graph)


def takes_lists(graph: Graph) -> bool:
    return any(_is_handle(node) and SHARED_LIST not in node.attrs for node in graph.args)


def _is_handle(node: Node) -> bool:
    return node.op == "_Arg" and node.attrs["T"] is dtypes.resource


@contextmanager
def described(args: Sequence[Any]) -> Iterator[list[Any]]:
    """Locks the lists among the arguments, and wraps each in a ListArgument.

    A TensorArray's gradient arrays, or the array that it holds gradients of, are appended as
    further arguments, since the code may reach them through it.
    """
    arrays = [each for each in args if isinstance(each, TensorArray)]
    with ExitStack() as held:
        for lock in sorted({array.lock for array in arrays}, key=id):
            held.enter_context(lock)
        given = list(args)
        for each in given:  # the loop also visits what it appends
            if isinstance(each, TensorArray):
                related = [*([each.primal] if each.primal else []), *each.gradients.values()]
                given += [array for array in related if not any(array is x for x in given)]
        places = {id(each): index for index, each in reversed(list(enumerate(given)))}
        yield [_described(each, places) or each for each in given]


def _described(handle: Any, places: dict[int, int]) -> ListArgument | None:
    """None for anything else, and for a list that compiled code cannot hold."""
    if not isinstance(handle, TensorArray | Stack) or handle.closed:
        return None
    if not handle.dtype.is_numpy_compatible or handle.dtype.numpy.hasobject:
        return None
    found = set(value_of(handle).shapes.values())
    if isinstance(handle, TensorArray) and shapes.is_known(handle.element_shape):
        found.add(handle.element_shape)
    if len(set(map(len, found))) > 1:
        return None
    axes = [set(sizes) for sizes in zip(*found)]
    shape, agreed = tuple(min(x) for x in axes if len(x) == 1), tuple(len(x) == 1 for x in axes)
    kind = ListKind(handle.dtype, agreed if found else None, first_use=places[id(handle)])
    if isinstance(handle, Stack):
        elements = _common_elements(handle.values) if agreed == (True,) else None
        kind = replace(kind, max_length=handle.max_size)
        return ListArgument(handle, kind, (0, *shape), elements)
    is_declared, primal = shapes.is_known(handle.element_shape), handle.primal
    sources = [key for key, each in primal.gradients.items() if each is handle] if primal else []
    kind = replace(
        kind,
        grows=handle.dynamic_size,
        clears=handle.clear_after_read,
        is_uniform=handle.identical_element_shapes,
        declared=None if is_declared else handle.element_shape,
        is_declared=is_declared,
        primal=(places[id(primal)], sources[0]) if sources else None,
    )
    return ListArgument(handle, kind, (handle.size, *shape))


def _common_elements(vectors: Sequence[Array]) -> tuple[int, ...] | None:
    if vectors[0].dtype.kind != "i" or vectors[0].size > MAX_SPECIALIZED:
        return None
    found = {tuple(each.tolist()) for each in vectors}
    return found.pop() if len(found) == 1 else None


def value_of(handle: TensorArray | Stack) -> ListValue:
    if isinstance(handle, TensorArray):
        return ListValue(handle.size, handle.values, handle.written)
    tensors = dict(enumerate(handle.values))
    return ListValue(len(tensors), tensors, {index: x.shape for index, x in tensors.items()})


def fill(handle: TensorArray | Stack, value: ListValue) -> TensorArray | Stack:
    if isinstance(handle, Stack):
        handle.values = [value.tensors[index] for index in range(value.length)]
        return handle
    handle.size, handle.values, handle.written = value
    if handle.identical_element_shapes:
        handle.element_shape = next(iter(value.shapes.values()), handle.element_shape)
    return handle
