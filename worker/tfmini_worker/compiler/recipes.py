"""Describes a group's kernel apart from its buffers, so that equal groups share one kernel.

This is also where values stay in registers: a buffer that no other group touches is never stored.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tfmini_worker.compiler.fusion import Group
from tfmini_worker.compiler.steps import Call, Pointer
from tfmini_worker.compiler.tensors import Access, Buffer, Home, NumpyType, Tensor


class Formula:
    """A function that equals any other made from the same source, unless it is a closure."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        is_plain = getattr(function, "__closure__", ()) is None and not function.__defaults__
        self._key = id(function.__code__ if is_plain else function)

    def __hash__(self) -> int:
        return self._key

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Formula) and self._key == other._key


class Load(NamedTuple):
    operand: int
    runs: tuple[tuple[int, int], ...]


class Literal(NamedTuple):
    dtype: NumpyType
    bits: bytes  # since 0.0 == -0.0


class Result(NamedTuple):
    """What the group's Call computed."""


@dataclass(frozen=True)
class Apply:
    formula: Formula
    arguments: tuple[int, ...]  # values are numbered in the order that instructions make them
    keywords: tuple[tuple[str, Hashable], ...]
    dtypes: tuple[NumpyType, ...]


class Store(NamedTuple):
    value: int
    operand: int
    runs: tuple[tuple[int, int], ...]


class Operand(NamedTuple):
    """An argument of a Call."""

    number: int
    is_count: bool


@dataclass(frozen=True)
class Recipe:
    dtypes: tuple[NumpyType, ...]  # of the operands, each of which is an address
    emit: Formula | None
    arguments: tuple[Hashable, ...]
    columns: int
    program: tuple[Load | Literal | Result | Apply | Store, ...]
    size: int
    inner: int  # over so many positions, every view advances by one stride
    rows: tuple[int, int] | None  # the operand that counts the rows, and the size of one
    can_fail: bool


@dataclass
class Launch:
    recipe: Recipe
    operands: list[tuple[Buffer | None, int]]  # each a buffer and an offset, or a null pointer
    nodes: tuple[str, ...]


def describe(groups: Sequence[Group]) -> Iterator[Launch]:
    sharers = Counter(b for group in groups for b in group.reads.keys() | group.writes.keys())
    for group in groups:
        kept = {b for b in group.writes if b.home is not Home.ARENA or sharers[b] > 1}
        yield _Writer(group, kept).launch()


@dataclass
class _Writer:
    group: Group
    kept: set[Buffer]
    operands: dict[tuple[Buffer | None, int], int] = field(default_factory=dict)
    dtypes: list[NumpyType] = field(default_factory=list)
    program: list[Load | Literal | Result | Apply | Store] = field(default_factory=list)
    values: dict[tuple[Buffer, Access], int] = field(default_factory=dict)
    value_count: int = 0

    def launch(self) -> Launch:
        group, call = self.group, self.group.call
        arguments = self._arguments(call) if call else ()
        written: dict[tuple[Buffer, Access], Tensor] = {}
        if call and group.maps:
            self.program.append(Result())
            written[self._define(call.writes[0])] = call.writes[0]
        for step in group.maps:
            inputs = tuple(map(self._value, step.reads[:-1] if step.rows else step.reads))
            dtypes = tuple(x.dtype for x in step.writes)
            self.program.append(Apply(Formula(step.function), inputs, step.keywords, dtypes))
            written.update((self._define(x), x) for x in step.writes)
        # Stores come last, so a value that is replaced in place has been loaded by then.
        for key, x in written.items():
            if x.buffer in self.kept:
                self.program.append(Store(self.values[key], self._operand(x), key[1].runs))
        rows = None
        if group.rows is not None:
            rows = self._operand(group.rows.cell), group.size // group.rows.most
        recipe = Recipe(
            tuple(self.dtypes),
            Formula(call.function) if call else None,
            arguments,
            call.columns if call else 0,
            tuple(self.program),
            group.size,
            min(group.cuts, default=group.size),
            rows,
            group.can_fail,
        )
        return Launch(recipe, list(self.operands), tuple({s.node: 0 for s in group.steps}))

    def _arguments(self, call: Call) -> tuple[Hashable, ...]:
        passed: list[Hashable] = []
        for argument in call.arguments:
            if isinstance(argument, Pointer):
                x = (call.writes if argument.is_written else call.reads)[argument.position]
                is_null = bool(self.group.maps) and argument == Pointer(True, 0)
                passed.append(Operand(self._operand(x, is_null), argument.is_count))
            else:
                passed.append(argument)
        return tuple(passed)

    def _operand(self, x: Tensor, is_null: bool = False) -> int:
        key = (None, 0) if is_null else (x.buffer, x.offset)
        if key not in self.operands:
            self.operands[key] = len(self.dtypes)
            self.dtypes.append(x.dtype)
        return self.operands[key]

    def _define(self, x: Tensor) -> tuple[Buffer, Access]:
        key = (x.buffer, x.access)
        self.values[key] = self.value_count
        self.value_count += 1
        return key

    def _value(self, x: Tensor) -> int:
        access = x.access
        if (x.buffer, access) not in self.values:
            if x.buffer.value is not None and not any(stride for _, stride in access.runs):
                self.program.append(Literal(x.dtype, x.buffer.value[x.offset].tobytes()))
            else:
                self.program.append(Load(self._operand(x), access.runs))
            self._define(x)
        return self.values[x.buffer, access]
