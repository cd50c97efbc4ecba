"""How a graph's arguments become a program's inputs, and its outputs the graph's results."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from tfmini_worker.compiler.boundary import list_boundary
from tfmini_worker.compiler.boundary.handles import ListKind
from tfmini_worker.compiler.boundary.list_boundary import Delivery, Export, ListBoundary
from tfmini_worker.compiler.boundary.signatures import Matcher, Pattern, Signature
from tfmini_worker.compiler.ir.primitives import ToSize
from tfmini_worker.compiler.ir.program import Condition, Program, Tensor
from tfmini_worker.compiler.ir.sizes import Size, Symbol, constants
from tfmini_worker.compiler.tracing.lowerings.stacks import TracedStack
from tfmini_worker.compiler.tracing.lowerings.tensor_arrays import TracedArray
from tfmini_worker.compiler.tracing.trace import Trace, unreshaped
from tfmini_worker.compiler.tracing.walk import Edge
from tfmini_worker.executor.program import as_view
from tfmini_worker.state.environment import DEAD, Step


class Code(Protocol):
    """What a target makes of a program. It gives None, having changed nothing, if it cannot run."""

    is_stale: bool  # a variable no longer has the shape that it assumes

    def __call__(self, inputs: Sequence[Any], step: Step, /) -> list[Any] | None: ...


@dataclass(frozen=True)
class Opaque:
    """An argument that compiled code can only pass on, such as a string or a queue."""

    position: int


class Boundary:
    """The inputs are the arguments that are numbers, and then a vector of the symbols' values."""

    def __init__(self, t: Trace, signature: Signature, followed: Collection[int]) -> None:
        """The arguments in `followed` are made of their elements in the signature."""
        lists = [i for i, (_, kind) in enumerate(signature.kinds) if isinstance(kind, ListKind)]
        self._t, self.signature = t, signature.following([*followed, *lists])
        self._types = {dtype.numpy for dtype in t.types}
        self._lists = ListBoundary(t)
        self._exports: list[Export] = []
        self.inputs: dict[Tensor, int] = {}  # with each one's position among the arguments
        self._outputs: list[Edge] = []
        self._deliveries: list[Delivery] = []
        self._is_plain = True  # the results are just the outputs

        symbols = self.signature.symbols
        self._vector = Tensor(np.dtype(np.int64), (len(symbols),))
        self._sizes: dict[int | Symbol, Size] = {}
        for index, symbol in enumerate(symbols):
            own = t.symbol(symbol.is_signed)
            t.add(ToSize(), [t.index(self._vector, index)], binds=[own])
            self._sizes[symbol] = own.size
        self.values = [self._argument(index, signature) for index in range(len(signature.kinds))]
        self._lists.link_gradients()

    def _argument(self, position: int, offered: Signature) -> Any:
        t, (_, dtype), elements = self._t, offered.kinds[position], self.signature.values[position]
        shape = self._sized(offered.shapes[position])
        if isinstance(dtype, ListKind):
            x = Tensor(np.dtype(object), ())
            self.inputs[x] = position
            return self._lists.argument(
                dtype, x, shape, None if elements is None else self._sized(elements)
            )
        if not isinstance(dtype, np.dtype) or dtype not in self._types:
            return DEAD if dtype is True else Opaque(position)
        if elements is None:
            x = Tensor(dtype, shape)
            self.inputs[x] = position
            if offered.values[position] is not None:
                t.offered[x] = offered.is_steady(position)
            return x
        return t.reshape(t.from_sizes(self._sized(elements), dtype), shape)

    def _sized(self, pattern: Pattern) -> tuple[Size, ...]:
        return tuple(x if isinstance(x, int) else self._sizes[x] for x in pattern)

    def add_result(self, edge: Edge) -> bool:
        """Returns False for what cannot leave the program."""
        deliver = self._without_code(edge.value)
        self._is_plain &= deliver is None and not edge.when
        if deliver is None and not isinstance(edge.value, Tensor):
            return False
        self._deliveries.append(self._unless_dead(deliver or self._output(edge), edge.when))
        return True

    def _without_code(self, value: Any) -> Delivery | None:
        if isinstance(value, Opaque):
            return lambda args, outputs: as_view(args[value.position])
        if isinstance(value, TracedArray | TracedStack):
            number = self._lists.number(value)
            return None if number is None else lambda args, outputs: outputs[-1][number]
        if value is DEAD or isinstance(value, np.ndarray):  # a constant with no native form
            return lambda args, outputs: as_view(value)
        if not isinstance(value, Tensor):
            return None
        if value.known is not None:
            known = value.known.view()
            known.flags.writeable = False
            return lambda args, outputs: known
        position, shape = self.inputs.get(unreshaped(value)), constants(value.shape)
        if position is not None and value in self.inputs:
            return lambda args, outputs: as_view(args[position])
        if position is not None and shape is not None and not self._t.gpu:
            return lambda args, outputs: args[position].reshape(shape)
        return None

    def _output(self, edge: Edge) -> Delivery:
        index = len(self._outputs)
        self._outputs.append(edge)
        return lambda args, outputs: outputs[index]

    def _unless_dead(self, deliver: Delivery, when: Condition) -> Delivery:
        if not when:
            return deliver
        tests = [(self._output(Edge(x, when[:i])), holds) for i, (x, holds) in enumerate(when)]

        def deliver_if_live(args: Sequence[Any], outputs: Sequence[Any]) -> Any:
            is_live = all(read(args, outputs) == holds for read, holds in tests)
            return deliver(args, outputs) if is_live else DEAD

        return deliver_if_live

    def program(self) -> Program:
        main = self._t.main
        self._exports = self._lists.exports(
            lambda edge: self._unless_dead(self._output(edge), edge.when)
        )
        main.parameters = (*self.inputs, *([self._vector] if self._sizes else []))
        main.results = tuple(value for value, _ in self._outputs)
        return Program(main, tuple(when for _, when in self._outputs))

    def variant(self, code: Code, finish: Callable[[list[Any]], list[Any]] | None) -> Variant:
        positions = None if len(self.inputs) == len(self.values) else [*self.inputs.values()]
        deliveries = None if self._is_plain and not self._exports else self._deliveries
        return Variant(
            self.signature,
            Matcher(self.signature),
            code,
            positions,
            deliveries,
            self._exports,
            finish,
        )


@dataclass(eq=False)
class Variant:
    """A graph's code for one signature."""

    signature: Signature
    matcher: Matcher
    code: Code
    positions: list[int] | None  # of the arguments that it takes, unless that is all of them
    deliveries: list[Delivery] | None  # None if the results are just its outputs
    exports: list[Export]  # the handles that they give come after the outputs, as one list
    finish: Callable[[list[Any]], list[Any]] | None
    failures: int = 0  # the runs in a row that it has left to NumPy

    @property
    def is_stale(self) -> bool:
        return self.code.is_stale

    def __call__(self, args: Sequence[Any], sizes: list[int], step: Step) -> list[Any] | None:
        inputs = args if self.positions is None else [args[index] for index in self.positions]
        outputs: list[Any] | None
        outputs = self.code([*inputs, np.array(sizes, np.int64)] if sizes else inputs, step)
        if outputs is None or self.deliveries is None:
            return outputs
        if self.exports:
            outputs = [*outputs, list_boundary.deliver(self.exports, args, outputs)]
        results = [deliver(args, outputs) for deliver in self.deliveries]
        return results if self.finish is None else self.finish(results)
