"""The lists at a program's edge: those that it is given, and those that outlast it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from tfmini_worker.compiler.boundary import handles
from tfmini_worker.compiler.boundary.handles import ListKind
from tfmini_worker.compiler.ir import primitives as p
from tfmini_worker.compiler.ir.program import IrList, IrTensor, Primitive
from tfmini_worker.compiler.ir.sizes import Sizes
from tfmini_worker.compiler.tracing.lowerings.lists import Contents
from tfmini_worker.compiler.tracing.lowerings.stacks import TracedStack
from tfmini_worker.compiler.tracing.lowerings.tensor_arrays import TracedArray
from tfmini_worker.compiler.tracing.trace import Tracer
from tfmini_worker.compiler.tracing.walk import Edge
from tfmini_worker.state.environment import DEAD
from tfmini_worker.state.tensor_arrays import Stack, TensorArray

TracedList: TypeAlias = TracedArray | TracedStack
Getter: TypeAlias = Callable[[Sequence[Any], Sequence[Any]], Any]  # of arguments and outputs


class Export(NamedTuple):
    """How to find or make one handle after a run, and what to fill it with."""

    position: int | None  # among the arguments, if it is one
    create: Callable[[], TensorArray | Stack] | None  # if a node of the program makes it
    gradient_of: tuple[int, str]  # otherwise an earlier export, and the key of its gradients
    value: Getter | None  # None if the program has not changed it


def write_back(exports: Sequence[Export], args: Sequence[Any], outputs: Sequence[Any]) -> list[Any]:
    """Fills the handles from a run's outputs. One from a branch that was not taken is DEAD."""
    made: list[Any] = []
    for position, create, gradient_of, read in exports:
        value: Any = DEAD if read is None else read(args, outputs)
        if position is not None:
            handle = args[position].handle
        elif value is DEAD:
            handle = DEAD
        else:
            handle = create() if create else made[gradient_of[0]].gradient(gradient_of[1])
        made.append(handle if value is DEAD else handles.fill(handle, value))
    return made


class ListBoundary:
    def __init__(self, t: Tracer) -> None:
        self._t = t
        self._given: dict[int, TracedList] = {}
        self._kinds: dict[int, ListKind] = {}
        self._exported: dict[TracedList, None] = {}

    def argument(
        self, kind: ListKind, given: IrTensor, shape: Sizes, elements: Sizes | None
    ) -> TracedList:
        """`given` is the program's input for it, unless an earlier argument is the same list."""
        t, (length, *sizes) = self._t, shape
        if kind.first_use in self._given:
            return self._given[kind.first_use]
        max_length = -1 if kind.max_length is None else kind.max_length
        lst = IrList(kind.dtype.numpy, None, kind.is_uniform, max_length)
        contents = Contents.create(t, lst)
        t.add(p.ListLoad(lst), [given])
        if kind.agreed is not None:
            common = iter(sizes)
            contents.note([next(common) if agrees else None for agrees in kind.agreed], lst.dtype)
        traced: TracedList
        if kind.max_length is None:
            declared = sizes if kind.is_declared else kind.declared
            fixed = None if kind.grows else length
            traced = TracedArray(contents, fixed, declared, kind.clears, is_written=True)
        else:
            known = None if elements is None else t.from_sizes(elements, lst.dtype)
            traced = TracedStack(contents, [] if kind.agreed is None else [known])
        self._given[kind.first_use], self._kinds[kind.first_use] = traced, kind
        return traced

    def link_gradients(self) -> None:
        """Ties each array of gradients to its own array. Call it after the last `argument`."""
        for position, kind in self._kinds.items():
            if kind.primal is not None:
                primal, gradient = self._given[kind.primal[0]], self._given[position]
                assert isinstance(primal, TracedArray) and isinstance(gradient, TracedArray)
                primal.adopt(kind.primal[1], gradient)

    def number(self, traced: TracedList) -> int | None:
        """Exports a list with its gradients, and returns its index, or None if it cannot leave."""
        family = [traced]
        while isinstance(family[0], TracedArray) and family[0].primal is not None:
            family = [family[0].primal]
        if family[0].create is None and family[0] not in self._given.values():
            return None
        for each in family:  # the loop also visits what it appends
            family += each.gradients.values() if isinstance(each, TracedArray) else ()
        self._exported.update(dict.fromkeys(family))
        return list(self._exported).index(traced)

    def exports(self, add_output: Callable[[Edge], Getter]) -> list[Export]:
        t, positions = self._t, {traced: position for position, traced in self._given.items()}
        for traced in positions:
            self.number(traced)
        order = list(self._exported)
        changed = {_changed_list(each.primitive) for each in t.main.walk()}
        exports = []
        for traced in order:
            lst, value, gradient_of = traced.contents.lst, None, (0, "")
            if traced not in positions or lst in changed:
                with t.under(when := t.scope_of(lst).when):
                    value = add_output(Edge(t.apply(p.ListStore(lst), [], object, ()), when))
            if isinstance(traced, TracedArray) and (primal := traced.primal):
                (key,) = (key for key, each in primal.gradients.items() if each is traced)
                gradient_of = order.index(primal), key
            exports.append(Export(positions.get(traced), traced.create, gradient_of, value))
        return exports


def _changed_list(primitive: Primitive) -> IrList | None:
    match primitive:
        case p.ListSet() | p.ListPush() | p.ListPop() | p.ListResize():
            return primitive.list
        case p.ListGet(lst, clears) | p.ListGather(lst, clears) | p.ListConcatenate(lst, clears):
            return lst if clears else None
    return None
