"""Where instructions are written: the open blocks, their conditions, and what exists in them."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Literal, NamedTuple, TypeVar

from tfmini_worker.compiler.ir.primitives import Guard
from tfmini_worker.compiler.ir.program import Block, Condition, Instruction, IrTensor, Primitive
from tfmini_worker.compiler.ir.sizes import Size, Sizes, Symbol, is_nonnegative, symbols_of

T = TypeVar("T")


class Unsupported(Exception):
    """The compiler cannot do this case, so the node is left to its NumPy kernel."""


class InvalidInputs(Exception):
    """The node's NumPy kernel will raise an error for such inputs."""


class Scope(NamedTuple):
    depth: int
    block: Block
    when: Condition


class ScopeStack:
    def __init__(self) -> None:
        self.main = Block()
        self.node = ""  # the one being lowered
        self._open = [Scope(0, self.main, ())]
        self._scopes: dict[object, Scope] = {}  # of each tensor, symbol and list
        self._memo: dict[Hashable, tuple[Scope, Any]] = {}
        self._numbers = itertools.count()

    @property
    def here(self) -> Scope:
        return self._open[-1]

    def symbol(self, is_signed: bool = False) -> Symbol:
        return Symbol(next(self._numbers), is_signed)

    def add(
        self,
        primitive: Primitive,
        inputs: Sequence[IrTensor] = (),
        outputs: Sequence[IrTensor] = (),
        binds: Sequence[Symbol] = (),
        can_fail: bool = False,
    ) -> Instruction:
        operands = tuple(inputs), tuple(outputs), tuple(binds)
        can_fail = can_fail or primitive.can_fail
        instruction = Instruction(primitive, *operands, self.node, self.here.when, can_fail)
        self.here.block.instructions.append(instruction)
        self.declare(*outputs, *binds)
        for output in outputs:
            output.producer = instruction
        return instruction

    def declare(self, *values: object) -> None:
        self._scopes.update(dict.fromkeys(values, self.here))

    def scope_of(self, value: object) -> Scope:
        return self._scopes.get(value) or Scope(0, self.main, ())

    def is_open(self, scope: Scope) -> bool:
        """Whether what was made there exists here."""
        if scope.depth > self.here.depth:
            return False
        _, block, when = self._open[scope.depth]
        return block is scope.block and all(each in when for each in scope.when)

    def is_invariant(self, value: IrTensor | Size, depth: int) -> bool:
        """Whether the value is defined here, and changes in no loop that is deeper than `depth`."""
        parts = [value] if isinstance(value, IrTensor) else symbols_of([value])
        return all(self.is_open(x) and x.depth <= depth for x in map(self.scope_of, parts))

    def memoized(self, key: Hashable, make: Callable[[], T]) -> T:
        """Reuses what `make` returned for this key, if that is still in scope."""
        if key not in self._memo or not self.is_open(self._memo[key][0]):
            self._memo[key] = self.here, make()
        value: T = self._memo[key][1]
        return value

    def forget(self, key: Hashable) -> Scope | None:
        """Drops a memoized value. Returns the scope that it was made in, if that is still open."""
        scope, _ = self._memo.pop(key, (None, None))
        return scope if scope and self.is_open(scope) else None

    @contextmanager
    def at(self, scope: Scope) -> Iterator[None]:
        """Writes to the end of an open block, under any condition."""
        before, self._open = self._open, [*self._open[: scope.depth], scope]
        try:
            yield
        finally:
            self._open = before

    def under(self, when: Condition) -> AbstractContextManager[None]:
        return self.at(self.here._replace(when=when))

    def provided(self, predicate: IrTensor, holds: bool = True) -> AbstractContextManager[None]:
        return self.under((*self.here.when, (predicate, holds)))

    @contextmanager
    def block(self, parameters: Sequence[IrTensor], symbols: Sequence[Symbol]) -> Iterator[Block]:
        block = Block(tuple(parameters))
        with self.at(Scope(self.here.depth + 1, block, ())):
            self.declare(*parameters, *symbols)
            yield block

    # Guards. Where one fails, the NumPy kernels run the step, and raise any error that is due.

    def assume_at_least(self, size: Size, least: Size = 0) -> None:
        if not is_nonnegative(size - least):
            self._guard(size - least, ">=")

    def assume_equal(self, a: Size, b: Size) -> Size:
        """Guards `a == b`, and returns the simpler: a constant, or else the older symbols."""
        if a == b:
            return a
        a, b = sorted((a, b), key=_age)
        self._guard(b - a, "==")
        return a

    def assume_same(self, *shapes: Sequence[Size]) -> Sizes:
        if len(set(map(len, shapes))) > 1:
            raise InvalidInputs(f"the shapes {shapes} differ in rank")
        merged = tuple(shapes[0])
        for shape in shapes[1:]:
            merged = tuple(map(self.assume_equal, merged, shape))
        return merged

    def _guard(self, size: Size, relation: Literal["==", ">="]) -> None:
        if isinstance(size, int):
            raise InvalidInputs("its sizes do not fit each other")
        guard = Guard(size, relation)
        self.memoized(guard, lambda: self.add(guard))


def _age(size: Size) -> tuple[int, int]:
    return max((symbol.number for symbol in symbols_of([size])), default=-1), len(str(size))
