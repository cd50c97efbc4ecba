"""Runs a program's instructions on JAX's tracers, which builds the computation for XLA.

Both sides of a branch are computed, since a GPU would have to stop to choose one. An instruction's
condition only masks its checks and its effects. For the same reason a failed check stops nothing
but loops: it sets the status, and at the end that selects the variables' old values.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

import jax.numpy as jnp
import numpy as np
from jax import lax

from tfmini_core.schema import import_modules
from tfmini_worker.compiler.ir.primitives import RandomWords
from tfmini_worker.compiler.ir.program import Block, Cell, Instruction, IrTensor, Primitive, While
from tfmini_worker.compiler.ir.sizes import Factor, PositivePart, Quotient, Size, Symbol
from tfmini_worker.compiler.xla.padded_sizes import PaddedSizes, Unknown

Value: TypeAlias = Any  # a tracer, an array of NumPy's, or a Python number for what is known
Rule: TypeAlias = Callable[..., Value | Sequence[Value] | None]
R = TypeVar("R", bound=Rule)

# The status is 0 until a check fails. Then its low `CHECK_BITS` bits hold the check's number, and
# the higher ones the capacity that was needed.
STATUS = "status"
CHECK_BITS = 24
# A symbol's capacity covers both signs. The maximum of no integers is the lowest there is, and must
# not earn a capacity to match, so a run with a value below this is left to the CPU.
_MIN_SIGNED = -(1 << 16)

_RULES: dict[type[Primitive], Rule] = {}


def rule(*primitives: type[Primitive]) -> Callable[[R], R]:
    """A rule takes the Translation, the primitive, the instruction, and the inputs' values."""

    def register(function: R) -> R:
        _RULES.update(dict.fromkeys(primitives, function))
        return function

    return register


@functools.cache
def all_rules() -> Mapping[type[Primitive], Rule]:
    import_modules("tfmini_worker.compiler.xla.rules")
    return _RULES


class Check(NamedTuple):
    node: str
    unknown: Unknown | None  # set for a check of a capacity, and None for one of the user's data


class Translation:
    def __init__(self, padded: PaddedSizes, poll: Callable[[Instruction, Value], Value]) -> None:
        """`poll` asks the host how many more iterations a loop may run. Zero stops it."""
        self.padded, self.poll = padded, poll
        self.values: dict[IrTensor, Value] = {}
        self.symbols: dict[Symbol, Value] = {}
        # All that an instruction can change, by its cell, stream or list. Loops carry it.
        self.state: dict[object, Any] = {STATUS: np.int64(0)}
        self.checks: list[Check] = []
        self.live: Value = True  # whether the condition of the instruction at hand holds
        self.depth = 0  # of loops
        self.changed: set[Cell] = set()  # written early, so a failed check must restore them
        self._deferred: list[tuple[Sequence[Cell], Callable[[Value], None]]] = []
        self._node = ""

    def run(self, block: Block, is_live: Value = True) -> list[Value]:
        for each in block.instructions:
            self._node = each.node
            outcomes = (self.value(x) if holds else ~self.value(x) for x, holds in each.when)
            self.live = functools.reduce(operator.and_, outcomes, is_live)
            self.values.update(zip(each.outputs, self._apply(each), strict=True))
        self.live = is_live
        return list(map(self.value, block.results))

    def _apply(self, each: Instruction) -> Sequence[Value]:
        primitive = each.primitive
        is_empty = each.outputs and all(x.size == 0 for x in each.outputs)
        if is_empty and not (
            each.can_fail or each.binds or isinstance(primitive, While | RandomWords)
        ):
            return list(map(self.zeros, each.outputs))
        made = all_rules()[type(primitive)](self, primitive, each, *map(self.value, each.inputs))
        return [] if made is None else made if isinstance(made, list) else [made]

    def value(self, x: IrTensor) -> Value:
        return self.values[x] if x.known is None or x in self.values else jnp.asarray(x.known)

    def zeros(self, x: IrTensor) -> Value:
        return jnp.zeros(self.padded.shape(x), x.dtype)

    # Sizes.

    def size(self, size: Size) -> Value:
        if isinstance(size, int):
            return size
        return sum(count * math.prod(map(self._factor, each)) for each, count in size.terms)

    def _factor(self, factor: Factor) -> Value:
        if isinstance(factor, Quotient):
            return self.size(factor.dividend) // self.size(factor.divisor)
        if isinstance(factor, PositivePart):
            return jnp.maximum(self.size(factor.operand), 0)
        return self.symbols[factor]

    def bind(self, symbol: Symbol, value: Value) -> None:
        self.symbols[symbol] = value = jnp.asarray(value, np.int64)
        if symbol in self.padded.assumed:
            if symbol.is_signed:
                self.require(value >= _MIN_SIGNED)
            self.require_capacity(symbol, abs(value))

    # Padding.

    def fit(self, x: Value, tensor: IrTensor) -> Value:
        return fitted(x, self.padded.shape(tensor))

    def inside(self, shape: Sequence[Size], axes: Iterable[int] | None = None) -> Value:
        """Whether each position is clear of the padding along these axes. It broadcasts."""
        masks = [
            along(axis, len(shape), jnp.arange(self.padded.of(size)) < self.size(size))
            for axis in (range(len(shape)) if axes is None else axes)
            if not isinstance(size := shape[axis], int)
        ]
        return functools.reduce(operator.and_, masks, True)

    def masked(
        self, x: Value, tensor: IrTensor, fill: Value = 0, axes: Iterable[int] | None = None
    ) -> Value:
        inside = self.inside(tensor.shape, axes)
        return x if inside is True else jnp.where(inside, x, jnp.asarray(fill, x.dtype))

    # Checks.

    def require(self, holds: Value, shape: Sequence[Size] = ()) -> None:
        """Fails the run unless it holds at every position of the shape."""
        if holds is not True:
            self._check(jnp.all(holds | jnp.logical_not(self.inside(shape))), None, 0)

    def require_capacity(self, unknown: Unknown, needed: Value) -> None:
        capacity = self.padded.assumed[unknown]
        if not (isinstance(needed, int) and needed <= capacity):
            self._check(needed <= capacity, unknown, jnp.minimum(needed, 1 << 62 - CHECK_BITS))

    def _check(self, holds: Value, unknown: Unknown | None, needed: Value) -> None:
        self.checks.append(Check(self._node, unknown))
        status, fault = self.state[STATUS], jnp.int64(needed) << CHECK_BITS | len(self.checks)
        is_first = jnp.logical_not(holds) & self.live & (status == 0)
        self.state[STATUS] = jnp.where(is_first, fault, status)

    def if_live(self, new: Value, old: Value) -> Value:
        return new if self.live is True else jnp.where(self.live, new, old)

    # Variables.

    def defer(self, cells: Sequence[Cell], update: Callable[[Value], None]) -> None:
        """Puts off a change of a few rows, so that it can be skipped and need never be undone.

        `update` is told whether to make it.
        """
        if self.depth:
            self.changed.update(cells)
            update(True)
        else:
            self._deferred.append((cells, update))

    def flush_deferred(self, wanted: Iterable[object]) -> None:
        """Makes the changes that were put off, if any is of these cells."""
        waiting = {cell for cells, _ in self._deferred for cell in cells}
        if not waiting.isdisjoint(wanted):
            self.changed |= waiting
            self._make_deferred(True)

    def commit(self, originals: Mapping[Cell, Value]) -> list[Value]:
        """The last values of these variables, which are the first if a check has failed."""
        has_passed = self.state[STATUS] == 0 if self.checks else True
        self._make_deferred(has_passed)
        return [
            jnp.where(has_passed, self.state[cell], old)
            if self.checks and cell in self.changed
            else self.state[cell]
            for cell, old in originals.items()
        ]

    def _make_deferred(self, is_wanted: Value) -> None:
        deferred, self._deferred = self._deferred, []
        for _, update in deferred:
            update(is_wanted)


def fitted(x: Value, padded: Sequence[int]) -> Value:
    """`x`, cut or padded at the end of each axis."""
    if x.shape == tuple(padded):
        return x
    edges = [(0, new - old, 0) for old, new in zip(x.shape, padded, strict=True)]
    return lax.pad(x, jnp.zeros((), x.dtype), edges)


def along(axis: int, rank: int, vector: Value) -> Value:
    """The vector, made to broadcast along all other axes."""
    return vector.reshape([len(vector) if each == axis % rank else 1 for each in range(rank)])


def take(x: Value, indices: Value, axis: int = 0) -> Value:
    """An index that is out of range gives anything, even where there is nothing to take."""
    if not x.shape[axis]:
        x = fitted(x, (*x.shape[:axis], 1, *x.shape[axis + 1 :]))
    return jnp.take(x, indices, axis, mode="clip")


def put(x: Value, indices: Value, rows: Value, is_wanted: Value) -> Value:
    """`x` with the wanted rows replaced. Their indices differ, so no order among them matters."""
    if not x.size:
        return x
    nowhere = len(x) + jnp.arange(len(indices))
    targets = indices if is_wanted is True else jnp.where(is_wanted, indices, nowhere)
    return x.at[targets].set(rows, mode="drop", unique_indices=True)
