"""Instruction selection: turns each instruction into views and statements, by its rule."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

import numpy as np

from tfmini_core.schema import import_modules
from tfmini_worker.compiler.cpu.statements import Dynamic, Out, Stmt, When
from tfmini_worker.compiler.cpu.views import CpuBuffer, Space, View
from tfmini_worker.compiler.cpu.writer import Writer
from tfmini_worker.compiler.ir.primitives import Choose, Guard
from tfmini_worker.compiler.ir.program import (
    Block,
    Cell,
    Condition,
    Instruction,
    IrList,
    IrTensor,
    Primitive,
    RandomStream,
)
from tfmini_worker.compiler.ir.sizes import Size, Symbol, symbols_of
from tfmini_worker.compiler.native import commands
from tfmini_worker.compiler.native.target import Target

R = TypeVar("R", bound=Callable[..., Any])

_RULES: dict[type[Primitive], Callable[..., Any]] = {}
_GREATEST = (1 << 63) - 1


def rule(*primitives: type[Primitive]) -> Callable[[R], R]:
    """Registers `function(selection, primitive, instruction, *views of the inputs)`.

    It gives the view of the one output, a list of them, or None.
    """

    def register(function: R) -> R:
        _RULES.update(dict.fromkeys(primitives, function))
        return function

    return register


@functools.cache
def all_rules() -> Mapping[type[Primitive], Callable[..., Any]]:
    import_modules("tfmini_worker.compiler.cpu.rules")
    return _RULES


class Selection(Writer):
    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self.views: dict[IrTensor, View] = {}
        self.symbols: defaultdict[Symbol, View] = defaultdict(self.registers)
        self.predicates: dict[IrTensor, CpuBuffer] = {}
        self.lists: dict[IrList, View] = {}
        self.cells: dict[Cell, View] = {}
        self.streams: dict[RandomStream, View] = {}
        self.snapshots: list[Stmt] = []  # the copies of variables, which scheduling may drop
        self.factors: set[View] = set()  # the right-hand matrices of the products so far
        self.packed_bytes = 0

    def view(self, x: IrTensor) -> View:
        if x.known is not None and x not in self.views:
            self.views[x] = self.constant(x.known)
        return self.views[x]

    def storage(self, cell: Cell) -> View:
        if cell not in self.cells:
            self.cells[cell] = self.empty(cell.shape, cell.dtype, Space.VARIABLE)
        return self.cells[cell]

    def stream(self, stream: RandomStream) -> View:
        return self.streams.setdefault(stream, self.empty((3,), np.int64, Space.INPUT))

    def output(self, x: IrTensor, space: Space = Space.SCRATCH) -> View:
        return self.empty(x.shape, x.dtype, space)

    def when(self, condition: Condition) -> When:
        return tuple((self.predicates[predicate], holds) for predicate, holds in condition)

    def translate(self, block: Block, conditions: Iterable[Condition] = ()) -> None:
        """Emits the block, and sets the registers for the predicates in `conditions` too.

        Guards are hoisted as far as possible, since no fusion can cross one.
        """
        rules, instructions = all_rules(), block.instructions
        tested = [
            x for when in (*conditions, *(each.when for each in instructions)) for x, _ in when
        ]
        tested += [each.inputs[0] for each in instructions if isinstance(each.primitive, Choose)]
        is_tested = dict.fromkeys(tested)
        places = {x: i for i, each in enumerate(instructions) for x in (*each.outputs, *each.binds)}
        guards: defaultdict[int, list[Instruction]] = defaultdict(list)
        for each in instructions:
            if isinstance(each.primitive, Guard):
                needs = [*symbols_of([each.primitive.size]), *dict(each.when)]
                guards[max(places.get(x, -1) for x in needs)].append(each)

        outer, self.predicates = self.predicates, {}
        self._test(x for x in is_tested if x not in places)
        self._guard(guards[-1])
        for index, each in enumerate(instructions):
            if not isinstance(each.primitive, Guard):
                self.node = each.node
                with self.under(self.when(each.when)):
                    inputs = map(self.view, each.inputs)
                    made = rules[type(each.primitive)](self, each.primitive, each, *inputs)
                    views = [made] if isinstance(made, View) else made or []
                    self.views.update(zip(each.outputs, views, strict=True))
                    self._test(x for x in each.outputs if x in is_tested)
                self._guard(guards.get(index, ()))
        if len(self.levels) > 1:
            self.predicates = outer

    def _test(self, predicates: Iterable[IrTensor]) -> None:
        for x in predicates:
            register = self.registers()
            self.call(commands.load_register, Out(register), self.view(x), is_fence=True)
            self.predicates[x] = register.buffer

    def _guard(self, instructions: Iterable[Instruction]) -> None:
        for each in instructions:
            guard, self.node = each.primitive, each.node
            assert isinstance(guard, Guard)
            bounds = map(Dynamic, (guard.size, 0, 0 if guard.relation == "==" else _GREATEST))
            with self.under(self.when(each.when)):
                self.call(commands.require_between, *bounds, can_fail=True, is_fence=True)

    def set_symbol(self, symbol: Symbol, size: Size) -> None:
        self.call(commands.set_register, Out(self.symbols[symbol]), Dynamic(size), is_fence=True)
