"""What the lowerings of TensorArrays and stacks share: what is known of the tensors in a list."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfmini_core.graph.ir import Node
from tfmini_worker.compiler.ir import primitives as p
from tfmini_worker.compiler.ir.program import Tensor, TensorList
from tfmini_worker.compiler.ir.sizes import (
    Size,
    Sizes,
    Symbol,
)
from tfmini_worker.compiler.tracing.lowering import native_types
from tfmini_worker.compiler.tracing.scopes import Unsupported
from tfmini_worker.compiler.tracing.trace import Trace


@dataclass(eq=False)
class Contents:
    held: TensorList
    # What all the writes so far agree on. The running code checks it against each tensor read.
    shape: tuple[Size | None, ...] | None = None

    @staticmethod
    def create(t: Trace, held: TensorList) -> Contents:
        t.add(p.NewList(held))
        t.declare(held)
        return Contents(held)

    def note(self, shape: Sequence[Size | None], dtype: np.dtype[Any]) -> None:
        earlier = shape if self.shape is None else self.shape
        if dtype != self.held.dtype or len(earlier) != len(shape):
            raise Unsupported("the tensors in its list differ in type or rank")
        self.shape = tuple(a if a == b else None for a, b in zip(earlier, shape))
        self.held.rank = len(shape)

    def is_steady(self, t: Trace, value: Tensor | Size) -> bool:
        """Whether it is the same wherever the list is used."""
        return t.is_steady(value, t.home(self.held).depth)

    def known_shape(self, t: Trace) -> list[Size | None]:
        if self.shape is None:
            raise Unsupported("it reads a list before anything is put in it")
        return [None if n is None or not self.is_steady(t, n) else n for n in self.shape]

    def take(
        self, t: Trace, primitive: p.ListPrimitive, *inputs: Tensor, rows: Sizes = ()
    ) -> Tensor:
        """The output of a primitive that reads the list, with a symbol for each unknown size."""
        shape, symbols = with_symbols(t, self.known_shape(t))
        result = Tensor(self.held.dtype, (*rows, *shape))
        t.add(primitive, inputs, [result], symbols)
        return result


def with_symbols(t: Trace, known: Sequence[Size | None]) -> tuple[Sizes, list[Symbol]]:
    symbols = {axis: t.symbol() for axis, size in enumerate(known) if size is None}
    shape = tuple(symbols[axis].size if size is None else size for axis, size in enumerate(known))
    return shape, list(symbols.values())


def holds_numbers(node: Node) -> bool:
    types = native_types(node.device)
    return all(node.attrs[name] in types for name in ("T", "dtype") if name in node.attrs)
