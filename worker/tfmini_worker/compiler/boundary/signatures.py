"""Says which arguments one variant of a graph's code can serve.

A size that has had one value in all runs is a constant. Sizes that have changed are symbols, and
those that have always been equal share one. The elements of a small integer or bool argument are
followed in the same way, for code that takes one as a shape, an axis or a predicate.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from tfmini_worker.compiler.boundary.handles import MOST_FOLLOWED, ListArgument
from tfmini_worker.compiler.ir.sizes import Symbol
from tfmini_worker.gpu.buffers import DeviceBuffer
from tfmini_worker.state.environment import DEAD

Layout: TypeAlias = tuple[tuple[tuple[int, ...], Hashable], ...]  # each argument's shape and type
Pattern: TypeAlias = tuple[int | Symbol, ...]

_SHAPED = np.ndarray, DeviceBuffer, ListArgument
_shape_and_type = operator.attrgetter("shape", "dtype")


def layout_of(args: Sequence[Any]) -> Layout:
    try:
        return tuple(map(_shape_and_type, args))
    except AttributeError:  # a handle, or a dead value
        return tuple(
            _shape_and_type(x) if isinstance(x, _SHAPED) else ((), x is DEAD) for x in args
        )


def kinds_of(layout: Layout) -> list[tuple[int, Hashable]]:
    """What no variant can leave open: each argument's rank and type."""
    return [(len(shape), dtype) for shape, dtype in layout]


@dataclass(frozen=True)
class Signature:
    kinds: list[tuple[int, Hashable]]
    shapes: tuple[Pattern, ...]
    values: tuple[Pattern | None, ...]  # None where they are not followed

    @staticmethod
    def of(args: Sequence[Any]) -> Signature:
        layout = layout_of(args)
        return Signature(
            kinds_of(layout), tuple(shape for shape, _ in layout), tuple(map(_elements, args))
        )

    def joined(self, other: Signature) -> Signature:
        """The narrowest that allows for both, if they are of the same kinds, and else the other."""
        if self == other or self.kinds != other.kinds:
            return other
        symbols: dict[tuple[int | Symbol, int | Symbol], Symbol] = {}

        def join(a: Pattern, b: Pattern, is_signed: bool) -> Pattern:
            return tuple(
                x
                if isinstance(x, int) and x == y
                else symbols.setdefault((x, y), Symbol(len(symbols), is_signed))
                for x, y in zip(a, b)
            )

        shapes = tuple(join(a, b, False) for a, b in zip(self.shapes, other.shapes))
        values = tuple(
            join(a, b, True) if a is not None and b is not None and _is_constant(shape) else None
            for a, b, shape in zip(self.values, other.values, shapes)
        )
        return Signature(self.kinds, shapes, values)

    def following(self, positions: Collection[int]) -> Signature:
        """This, but for the values of all other arguments."""
        values = tuple(x if index in positions else None for index, x in enumerate(self.values))
        return Signature(self.kinds, self.shapes, values)

    def is_steady(self, position: int) -> bool:
        values = self.values[position]
        return values is not None and _is_constant(values)

    @property
    def entries(self) -> list[int | Symbol]:
        return [x for pattern in (*self.shapes, *self.values) for x in pattern or ()]

    @property
    def symbols(self) -> list[Symbol]:
        return [x for x in dict.fromkeys(self.entries) if isinstance(x, Symbol)]


class Matcher:
    """Tells quickly whether a signature allows for some arguments."""

    def __init__(self, signature: Signature) -> None:
        self._kinds, entries = signature.kinds, signature.entries
        self._followed = [index for index, x in enumerate(signature.values) if x is not None]
        self._firsts = [entries.index(symbol) for symbol in signature.symbols]
        self._constants = [x for x in entries if isinstance(x, int)]
        pool = [*signature.symbols, *self._constants]
        self._sources = [pool.index(x) for x in entries]
        is_exact = not (self._firsts or self._followed)
        # The one layout that it allows, if that says all.
        self.layout = (
            tuple(zip(signature.shapes, (x for _, x in self._kinds))) if is_exact else None
        )

    def bind(self, args: Sequence[Any], layout: Layout) -> list[int] | None:
        """The values of the signature's symbols, or None if the arguments do not fit."""
        if self.layout is not None:
            return [] if layout == self.layout else None
        if kinds_of(layout) != self._kinds:
            return None
        found = list(itertools.chain.from_iterable(shape for shape, _ in layout))
        for index in self._followed:
            found += _elements(args[index]) or ()
        if len(found) != len(self._sources):
            return None
        sizes = [found[index] for index in self._firsts]
        pool = sizes + self._constants
        return sizes if found == [pool[index] for index in self._sources] else None


def _elements(x: Any) -> tuple[int, ...] | None:
    if isinstance(x, ListArgument):
        return x.elements
    if isinstance(x, np.ndarray) and x.size <= MOST_FOLLOWED and x.dtype.kind in "ib":
        return tuple(map(int, x.ravel().tolist()))
    return None


def _is_constant(pattern: Pattern) -> bool:
    return all(isinstance(x, int) for x in pattern)
