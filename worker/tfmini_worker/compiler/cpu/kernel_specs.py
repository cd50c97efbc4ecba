"""Describes a group's kernel apart from its buffers and symbols, so that equal groups share one.

This is also where values stay in registers: a buffer that no other group touches is never stored.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from tfmini_worker.compiler.cpu.fusion import FusionGroup, fuse
from tfmini_worker.compiler.cpu.statements import (
    CallStmt,
    Dynamic,
    LoopStmt,
    Stmt,
    Use,
    ViewRef,
    When,
)
from tfmini_worker.compiler.cpu.views import Access, CpuBuffer, Runs, Space, View
from tfmini_worker.compiler.ir.formulas import Formula, NumpyType
from tfmini_worker.compiler.ir.sizes import Expression, Size, by_divisibility
from tfmini_worker.compiler.native.types import I64, Type


@dataclass(frozen=True)
class Parameter:
    """Stands in a recipe for one of the values that the kernel is given."""

    number: int


Extent: TypeAlias = int | Parameter


class IndexMap(NamedTuple):
    """Where a view has the element at a row and a column of the group's positions."""

    pointer: Parameter
    stride: Extent  # from one column to the next
    # Each adds `row // rows_below % size * stride`. The outermost has no size.
    terms: tuple[tuple[Extent, Extent | None, Extent], ...]
    is_whole: bool  # it is dense, and has as many elements as there are positions


@dataclass(frozen=True)
class Load:
    index_map: IndexMap


@dataclass(frozen=True)
class Literal:
    dtype: NumpyType
    bits: bytes  # since 0.0 == -0.0


@dataclass(frozen=True)
class CallResult:
    """What the group's CallStmt computed."""


@dataclass(frozen=True)
class Apply:
    formula: Formula
    arguments: tuple[int, ...]  # values are numbered in the order that instructions make them


@dataclass(frozen=True)
class Store:
    value: int
    index_map: IndexMap


@dataclass(frozen=True)
class KernelSpec:
    types: tuple[Type, ...]  # of the operands
    emit: Callable[..., Any] | None = None
    arguments: tuple[Hashable, ...] = ()
    has_epilogue: bool = False
    program: tuple[Load | Literal | CallResult | Apply | Store, ...] = ()
    rows: Extent = 1
    columns: Extent = 1  # within a row of this length, every view has a constant stride
    can_fail: bool = False


class BufferAddress(NamedTuple):
    use: Use
    buffer: CpuBuffer
    offset: Size


@dataclass(eq=False)
class Launch:
    spec: KernelSpec
    operands: list[BufferAddress | Size]
    when: When
    group: FusionGroup

    @property
    def buffers(self) -> list[CpuBuffer]:
        return [each.buffer for each in self.operands if isinstance(each, BufferAddress)]


@dataclass(eq=False)
class LoopLaunch:
    head: list[Launch | LoopLaunch]
    body: list[Launch | LoopLaunch]
    stmt: LoopStmt

    @property
    def when(self) -> When:
        return self.stmt.when

    @property
    def buffers(self) -> list[CpuBuffer]:
        return [buffer for each in self.head + self.body for buffer in each.buffers]


def plan_launches(stmts: Sequence[Stmt]) -> list[Launch | LoopLaunch]:
    """Fuses the statements, and those of each loop."""
    groups = fuse(stmts)
    sharers = Counter(b for group in groups for b in group.reads.keys() | group.writes.keys())
    launches: list[Launch | LoopLaunch] = []
    for group in groups:
        if loop := group.loop:
            launches.append(LoopLaunch(plan_launches(loop.head), plan_launches(loop.body), loop))
        else:
            kept = {b for b in group.writes if b.space is not Space.SCRATCH or sharers[b] > 1}
            launches.append(_SpecBuilder(group, kept).launch())
    return launches


def each_launch(launches: Sequence[Launch | LoopLaunch]) -> Iterator[Launch]:
    for each in launches:
        yield from [each] if isinstance(each, Launch) else each_launch(each.head + each.body)


@dataclass
class _SpecBuilder:
    group: FusionGroup
    kept: set[CpuBuffer]
    operands: list[BufferAddress | Size] = field(default_factory=list)
    types: list[Type] = field(default_factory=list)
    program: list[Load | Literal | CallResult | Apply | Store] = field(default_factory=list)
    values: dict[tuple[CpuBuffer, Access], int] = field(default_factory=dict)
    numbers: Iterator[int] = field(default_factory=itertools.count)

    def launch(self) -> Launch:
        group, call = self.group, self.group.call
        arguments = tuple(self._argument(call, each) for each in call.arguments) if call else ()
        rows, columns = self._write_maps() if group.maps else (1, 1)
        spec = KernelSpec(
            tuple(self.types),
            call.emit if call else None,
            arguments,
            call is not None and call.columns is not None,
            tuple(self.program),
            rows,
            columns,
            group.can_fail,
        )
        return Launch(spec, self.operands, group.when, group)

    def _write_maps(self) -> tuple[Extent, Extent]:
        group = self.group
        columns = by_divisibility(group.cuts)[0] if group.cuts else group.size
        written: dict[tuple[CpuBuffer, Access], View] = {}
        if group.call:
            self.program.append(CallResult())
            written[self._define(group.call.writes[0])] = group.call.writes[0]
        for stmt in group.maps:
            self.program.append(
                Apply(stmt.formula, tuple(self._value(x, columns) for x in stmt.reads))
            )
            written.update((self._define(x), x) for x in stmt.writes)
        # Stores come last, so a value that is replaced in place has been loaded by then.
        for key, x in written.items():
            if x.buffer in self.kept:
                index_map = self._index_map(x, key[1].runs, columns)
                self.program.append(Store(self.values[key], index_map))
        return self._extent(group.size // columns), self._extent(columns)

    def _argument(self, call: CallStmt, given: Hashable) -> Hashable:
        if isinstance(given, ViewRef):
            x = given.view(call)
            if self.group.maps and given == ViewRef(Use.POINTER, True, 0):
                return self._operand(0, Type.of(x.dtype).pointer)
            types = {Use.POINTER: Type.of(x.dtype).pointer, Use.REFERENCE: I64.pointer}
            address = BufferAddress(given.use, x.buffer, x.offset)
            return self._operand(address, types.get(given.use, I64))
        if isinstance(given, Dynamic):
            return self._operand(given.size, I64)
        if isinstance(given, tuple):
            return tuple(self._argument(call, each) for each in given)
        return self._extent(given) if isinstance(given, Expression) else given

    def _operand(self, value: BufferAddress | Size, type: Type) -> Parameter:
        self.operands.append(value)
        self.types.append(type)
        return Parameter(len(self.operands) - 1)

    def _extent(self, size: Size) -> Extent:
        if isinstance(size, int):
            return size
        is_given = size in self.operands
        return Parameter(self.operands.index(size)) if is_given else self._operand(size, I64)

    def _index_map(self, x: View, runs: Runs, columns: Size) -> IndexMap:
        (size, inner), *outer = runs or [(1, 0)]
        terms = []
        rows_below: Size = 1
        for index, (count, stride) in enumerate([(size // columns, inner * columns), *outer]):
            if stride != 0 and count != 1:
                wraps = self._extent(count) if index < len(outer) else None
                terms.append((self._extent(rows_below), wraps, self._extent(stride)))
            rows_below *= count
        address = BufferAddress(Use.POINTER, x.buffer, x.offset)
        pointer = self._operand(address, Type.of(x.dtype).pointer)
        return IndexMap(pointer, self._extent(inner), tuple(terms), inner == 1 and not outer)

    def _define(self, x: View) -> tuple[CpuBuffer, Access]:
        key = (x.buffer, x.access)
        self.values[key] = next(self.numbers)
        return key

    def _value(self, x: View, columns: Size) -> int:
        access, constant = x.access, x.buffer.value
        if (x.buffer, access) not in self.values:
            is_scalar = all(stride == 0 for _, stride in access.runs)
            if constant is not None and constant.size and is_scalar and isinstance(x.offset, int):
                self.program.append(Literal(x.dtype, constant[x.offset].tobytes()))
            else:
                self.program.append(Load(self._index_map(x, access.runs, columns)))
            self._define(x)
        return self.values[x.buffer, access]
