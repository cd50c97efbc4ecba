"""What the lowerings of TensorArrays and stacks share: what is known of the tensors in a list."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfmini_core.graph.ir import Node
from tfmini_worker.compiler.ir import primitives as p
from tfmini_worker.compiler.ir.program import IrList, IrTensor
from tfmini_worker.compiler.ir.sizes import Size, Sizes, Symbol
from tfmini_worker.compiler.tracing.lowering import native_types
from tfmini_worker.compiler.tracing.scopes import Unsupported
from tfmini_worker.compiler.tracing.trace import Tracer


@dataclass(eq=False)
class Contents:
    lst: IrList
    # What all the writes so far agree on. The running code checks it against each tensor read.
    shape: tuple[Size | None, ...] | None = None

    @staticmethod
    def create(t: Tracer, lst: IrList) -> Contents:
        t.add(p.NewList(lst))
        t.declare(lst)
        return Contents(lst)

    def note(self, shape: Sequence[Size | None], dtype: np.dtype[Any]) -> None:
        earlier = shape if self.shape is None else self.shape
        if dtype != self.lst.dtype or len(earlier) != len(shape):
            raise Unsupported("the tensors in its list differ in type or rank")
        self.shape = tuple(a if a == b else None for a, b in zip(earlier, shape))
        self.lst.rank = len(shape)

    def is_invariant(self, t: Tracer, value: IrTensor | Size) -> bool:
        """Whether the value is the same wherever the list is used, in any iteration."""
        return t.is_invariant(value, t.scope_of(self.lst).depth)

    def known_shape(self, t: Tracer) -> list[Size | None]:
        if self.shape is None:
            raise Unsupported("it reads a list before anything is put in it")
        return [None if n is None or not self.is_invariant(t, n) else n for n in self.shape]

    def take(
        self, t: Tracer, primitive: p.ListPrimitive, *inputs: IrTensor, rows: Sizes = ()
    ) -> IrTensor:
        """The output of a primitive that reads the list, with a symbol for each unknown size."""
        shape, symbols = with_symbols(t, self.known_shape(t))
        result = IrTensor(self.lst.dtype, (*rows, *shape))
        t.add(primitive, inputs, [result], symbols)
        return result


def with_symbols(t: Tracer, known: Sequence[Size | None]) -> tuple[Sizes, list[Symbol]]:
    symbols = {axis: t.symbol() for axis, size in enumerate(known) if size is None}
    shape = tuple(symbols[axis].size if size is None else size for axis, size in enumerate(known))
    return shape, list(symbols.values())


def holds_numbers(node: Node) -> bool:
    types = native_types(node.device)
    return all(node.attrs[name] in types for name in ("T", "dtype") if name in node.attrs)
