"""Lays a program out for the driver: its registers, its memory, its sizes and its jumps.

A small buffer of a fixed size gets a planned place in the arena. Any other is allocated from the
heap before the kernel that fills it, and released after its last reader.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from tfmini_core import limits
from tfmini_worker.compiler.cpu.arena import ALIGNMENT, plan_arena
from tfmini_worker.compiler.cpu.recipes import (
    Address,
    Launch,
    LoopLaunch,
    Operand,
    Recipe,
    each_launch,
)
from tfmini_worker.compiler.cpu.steps import Service, Use, When
from tfmini_worker.compiler.cpu.views import Buffer, Home
from tfmini_worker.compiler.ir.sizes import Factor, Positive, Quotient, Size, Symbol
from tfmini_worker.compiler.native import commands, driver, lists
from tfmini_worker.compiler.native.types import I64
from tfmini_worker.compiler.native.values import round_up

_MOST_PLANNED_BYTES = 16 << 10
_WORD = I64.size


@dataclass
class Assembly:
    entries: list[tuple[Recipe, list[driver.Operand]]]
    launches: dict[int, Launch]  # by entry
    loop_starts: dict[int, int]  # for each entry in a loop, where its outermost one starts
    arrays: int
    registers: int
    arena_bytes: int  # which the frame and the planned buffers take; the rest is the heap


def assemble(
    launches: Sequence[Launch | LoopLaunch],
    arrays: Sequence[Buffer],
    symbols: Mapping[Symbol, Buffer],
) -> Assembly:
    """`arrays` are the buffers that Python passes, in their order."""
    return _Assembler(launches, arrays, symbols).finish()


@dataclass(frozen=True)
class _Pointer:
    """An operand that is the address of a register."""

    register: int


class _Assembler:
    def __init__(
        self,
        launches: Sequence[Launch | LoopLaunch],
        arrays: Sequence[Buffer],
        symbols: Mapping[Symbol, Buffer],
    ) -> None:
        self._symbols, self._most_bytes = symbols, limits.TENSOR_BYTES.value
        self._registers = {buffer: index for index, buffer in enumerate(arrays, driver.FIRST_ARRAY)}
        self._array_count, self._register_count = len(arrays), driver.FIRST_ARRAY + len(arrays)
        self._planned = self._new_registers(1)  # stands for the address of the planned buffers
        self._entries: list[tuple[Recipe, list[driver.Operand]]] = []
        self._launches: dict[int, Launch] = {}
        self._loop_starts: dict[int, int] = {}
        self._computed: dict[Size | Factor, tuple[frozenset[object], driver.Operand]] = {}
        self._context: frozenset[object] = frozenset()  # the loops and conditions around here
        addresses = (x for each in each_launch(launches) for x in each.operands)
        self._shared = {
            x.buffer for x in addresses if isinstance(x, Address) and x.use is Use.BLOCK
        }
        self._offsets, self._planned_bytes = plan_arena(list(self._planned_uses(launches)))
        self._command(commands.donate, Service.HEAP, (driver.FRAME, 0), (driver.ARENA_BYTES, 0))
        self._block(launches, set())

    def finish(self) -> Assembly:
        frame_bytes = round_up(self._register_count * _WORD, ALIGNMENT)
        fixed = frame_bytes + self._planned_bytes
        for _, operands in self._entries:
            operands[:] = [
                (driver.FRAME, frame_bytes + addend)
                if register == self._planned
                else (register, addend)
                for register, addend in operands
            ]
        self._entries[0][1][:] = [(driver.FRAME, fixed), (driver.ARENA_BYTES, -fixed)]
        return Assembly(
            self._entries,
            self._launches,
            self._loop_starts,
            self._array_count,
            self._register_count,
            fixed,
        )

    # Memory.

    def _is_planned(self, buffer: Buffer) -> bool:
        is_small = (
            isinstance(buffer.size, int)
            and buffer.size * buffer.dtype.itemsize <= _MOST_PLANNED_BYTES
        )
        return buffer.home is Home.SCRATCH and is_small and buffer not in self._shared

    def _is_counted(self, buffer: Buffer) -> bool:
        """Whether it is, or refers to, a block of the heap."""
        return buffer.home in (Home.SCRATCH, Home.REFERENCE) and not self._is_planned(buffer)

    def _planned_uses(self, launches: Sequence[Launch | LoopLaunch]) -> Iterator[list[Buffer]]:
        for each in launches:
            buffers = list(filter(self._is_planned, each.buffers))
            if isinstance(each, LoopLaunch):  # what it reads from outside stays until its end
                yield from self._planned_uses(each.head + each.body)
                buffers = [x for x in buffers if x.depth <= each.step.predicate.depth]
            yield buffers

    def _allocate(self, buffer: Buffer, launch: Launch, dying: Sequence[Buffer]) -> None:
        arguments = (
            self._pointer(buffer),
            self._size(buffer.size * buffer.dtype.itemsize),
            (driver.ZERO, self._most_bytes),
        )
        old = next(
            (x for x in dying if self._is_counted(x) and _may_overwrite(launch, x, buffer)), None
        )
        if old is None:
            self._command(commands.allocate, Service.HEAP, *arguments)
        else:
            self._command(commands.allocate_over, Service.HEAP, *arguments, self._pointer(old))

    def _release(self, buffer: Buffer) -> None:
        if buffer.list_rank is not None:
            self._command(lists.release, Service.HEAP, self._pointer(buffer), buffer.list_rank)
        elif self._is_counted(buffer):
            self._command(commands.release, Service.HEAP, self._pointer(buffer))

    # Control flow.

    def _block(self, launches: Sequence[Launch | LoopLaunch], outer: set[Buffer]) -> None:
        births: dict[Buffer, int] = {}
        deaths: dict[Buffer, int] = {}
        for index, each in enumerate(launches):
            for buffer in each.buffers:
                if isinstance(each, Launch) and buffer not in outer:
                    births.setdefault(buffer, index)
                if buffer in births:
                    deaths[buffer] = index
        born, dying = defaultdict(list), defaultdict(list)
        for buffer, index in births.items():
            born[index].append(buffer)
            dying[deaths[buffer]].append(buffer)
        live = outer | births.keys()
        for when, run in itertools.groupby(range(len(launches)), lambda i: launches[i].when):
            later: list[Buffer] = []  # what may exist though these steps are skipped
            with self._only(when):
                for index in run:
                    self._launch(launches[index], born[index], dying[index], live)
                    for buffer in dying[index]:
                        is_ours = (
                            launches[births[buffer]].when == when
                            and buffer.home is not Home.REFERENCE
                        )
                        (self._release if is_ours or not when else later.append)(buffer)
            for buffer in later:
                self._release(buffer)

    def _launch(
        self,
        each: Launch | LoopLaunch,
        born: Sequence[Buffer],
        dying: Sequence[Buffer],
        live: set[Buffer],
    ) -> None:
        if isinstance(each, LoopLaunch):
            self._loop(each, live)
            return
        older = [buffer for buffer in dying if buffer not in born]
        for buffer in born:
            if buffer.home is Home.SCRATCH and not self._is_planned(buffer):
                self._allocate(buffer, each, older)
        operands = [
            self._address(x) if isinstance(x, Address) else self._size(x) for x in each.operands
        ]
        self._launches[len(self._entries)] = each
        self._entries.append((each.recipe, operands))

    def _loop(self, loop: LoopLaunch, live: set[Buffer]) -> None:
        start, around = len(self._entries), self._context
        self._context |= {loop}
        self._block(loop.head, live)
        with self._only(((loop.step.predicate, True),)):
            self._block(loop.body, live)
            self._command(commands.jump_if_equal, *[(driver.ZERO, 0)] * 2, (driver.ZERO, start))
        self._context = around
        self._loop_starts.update(dict.fromkeys(range(start, len(self._entries)), start))

    @contextmanager
    def _only(self, when: When) -> Iterator[None]:
        """What is written inside is skipped unless the condition holds."""
        jumps, around = [], self._context
        for register, holds in when:
            tested = self._register(register), 0
            self._command(
                commands.jump_if_equal, tested, (driver.ZERO, int(not holds)), (driver.ZERO, 0)
            )
            jumps.append(self._entries[-1][1])
        self._context |= {*when}
        yield
        self._context = around
        for operands in jumps:
            operands[-1] = driver.ZERO, len(self._entries)

    # Operands.

    def _command(
        self, emit: Callable[..., Any], *given: driver.Operand | _Pointer | Service | int
    ) -> None:
        types, operands, arguments = [], list[driver.Operand](), list[Any]()
        for each in given:
            if isinstance(each, tuple | _Pointer):
                arguments.append(Operand(len(operands)))
                types.append(I64 if isinstance(each, tuple) else I64.pointer)
                operands.append(
                    each if isinstance(each, tuple) else (driver.FRAME, each.register * _WORD)
                )
            else:
                arguments.append(each)
        self._entries.append((Recipe(tuple(types), emit, tuple(arguments)), operands))

    def _new_registers(self, count: int) -> int:
        self._register_count += count
        return self._register_count - count

    def _register(self, buffer: Buffer) -> int:
        """The first of the buffer's own, or of those that hold its reference."""
        if buffer not in self._registers:
            count = buffer.size if buffer.home is Home.FRAME else 2
            assert isinstance(count, int)
            self._registers[buffer] = self._new_registers(count)
        return self._registers[buffer]

    def _pointer(self, buffer: Buffer) -> _Pointer:
        return _Pointer(self._register(buffer))

    def _address(self, address: Address) -> driver.Operand:
        use, buffer, offset = address
        if use is Use.BLOCK:
            return (
                self._register(buffer) + commands.BLOCK if self._is_counted(buffer) else driver.ZERO
            ), 0
        if use is Use.REFERENCE or buffer.home is Home.FRAME:
            return driver.FRAME, self._register(buffer) * _WORD
        if buffer.value is not None:
            base = driver.ZERO, buffer.value.ctypes.data
        elif buffer in self._offsets:
            base = self._planned, self._offsets[buffer]
        else:
            base = self._register(buffer), 0
        if isinstance(offset, int):
            return base[0], base[1] + offset * buffer.dtype.itemsize
        return self._compute(
            commands.multiply_add, self._size(offset), (driver.ZERO, buffer.dtype.itemsize), base
        )

    def _size(self, size: Size) -> driver.Operand:
        if isinstance(size, int):
            return driver.ZERO, max(min(size, (1 << 63) - 1), -(1 << 63))

        def compute() -> driver.Operand:
            result = self._size(dict(size.terms).get((), 0))
            for monomial, count in (term for term in size.terms if term[0]):
                factors = [
                    *map(self._factor, monomial),
                    *([self._size(count)] if count != 1 else []),
                ]
                if len(factors) == 1 and result == (driver.ZERO, 0):
                    result = factors[0]
                    continue
                while len(factors) > 2:
                    factors[-2:] = [
                        self._compute(commands.multiply_add, *factors[-2:], self._size(0))
                    ]
                result = self._compute(
                    commands.multiply_add, *[*factors, self._size(1)][:2], result
                )
            return result

        return self._once(size, compute)

    def _factor(self, factor: Factor) -> driver.Operand:
        if isinstance(factor, Quotient):
            parts: Sequence[Size] = factor.dividend, factor.divisor
            emit: Callable[..., Any] = commands.floor_divide
        elif isinstance(factor, Positive):
            parts, emit = [factor.operand], commands.positive_part
        else:
            return self._register(self._symbols[factor]), 0
        return self._once(factor, lambda: self._compute(emit, *map(self._size, parts)))

    def _once(self, key: Size | Factor, compute: Callable[[], driver.Operand]) -> driver.Operand:
        """A value that was computed before is used again, if that is sure to have run."""
        if key not in self._computed or not self._computed[key][0] <= self._context:
            self._computed[key] = self._context, compute()
        return self._computed[key][1]

    def _compute(self, emit: Callable[..., Any], *operands: driver.Operand) -> driver.Operand:
        register = self._new_registers(1)
        self._command(emit, _Pointer(register), *operands)
        return register, 0


def _may_overwrite(launch: Launch, old: Buffer, new: Buffer) -> bool:
    """Whether the kernel reads each element of one just where and when it writes the other's."""
    group = launch.group
    accesses = group.reads.get(old, {None}) | group.writes.get(new, {None})
    is_alike = old.dtype.itemsize == new.dtype.itemsize and old.size == new.size == group.size
    return is_alike and len(accesses) == 1 and None not in accesses and old not in group.writes
