"""A program is a block of instructions, each of which applies a primitive. Tensors are set once.

A branch is not a block. An instruction has a condition instead, and its outputs exist only where
that holds: TensorFlow's graphs leave a branch and come back to it, as every gradient of one does.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar, TypeAlias

from tfmini_core.dtypes import Array
from tfmini_worker.compiler.ir.formulas import NumpyType
from tfmini_worker.compiler.ir.sizes import Size, Sizes, Symbol, product

if TYPE_CHECKING:
    from tfmini_worker.numerics.philox import Counter
    from tfmini_worker.state.variable import Variable

# Scalar predicates, each with the value that it must have. One may exist only if the earlier hold.
Condition: TypeAlias = "tuple[tuple[IrTensor, bool], ...]"


@dataclass(eq=False, slots=True, repr=False)
class IrTensor:
    dtype: NumpyType
    shape: Sizes
    known: Array | None = None  # the value of a constant, which no instruction makes
    producer: Instruction | None = None

    @property
    def size(self) -> Size:
        return product(self.shape)

    @property
    def rank(self) -> int:
        return len(self.shape)

    def __repr__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"


@dataclass(eq=False)
class Cell:
    """A variable. Instructions use it in the order that they stand in, as they do all state."""

    variable: Variable
    dtype: NumpyType
    shape: tuple[int, ...]
    is_gathered: bool = False  # a table, which is too large to copy while rows are looked up


@dataclass(eq=False)
class RandomStream:
    """A random op's counter."""

    counter: Counter


@dataclass(eq=False)
class IrList:
    """Numbered places for tensors of one type and rank: a TensorArray, or a stack."""

    dtype: NumpyType
    rank: int | None = None  # None while no instruction puts anything in it
    is_uniform: bool = False  # a tensor that differs in shape from the one before is a failure
    max_length: int = -1  # places that pushes may give it; negative for no limit


class Primitive:
    """What an instruction does. Its fields are all that it depends on, but for its operands."""

    can_fail: ClassVar[bool] = False  # then the program ends, and the NumPy kernels run the step
    has_effect: ClassVar[bool] = False  # on state that outlasts the program


@dataclass(eq=False, slots=True)
class Instruction:
    primitive: Primitive
    inputs: tuple[IrTensor, ...]
    outputs: tuple[IrTensor, ...]
    binds: tuple[Symbol, ...]  # the sizes that it finds
    node: str  # the source node that it is charged to
    when: Condition
    can_fail: bool


@dataclass(eq=False)
class Block:
    parameters: tuple[IrTensor, ...] = ()
    instructions: list[Instruction] = field(default_factory=list)
    results: tuple[IrTensor, ...] = ()

    def walk(self) -> Iterator[Instruction]:
        """Every instruction in order, each followed by those of its own blocks."""
        for instruction in self.instructions:
            yield instruction
            if isinstance(instruction.primitive, While):
                yield from instruction.primitive.cond.walk()
                yield from instruction.primitive.body.walk()


@dataclass(frozen=True)
class While(Primitive):
    """Runs `body` while `cond` holds. They share their parameters, which start as the inputs.

    A size that changes from round to iteration is one of `symbols` there, and one that the instruction
    binds in its outputs.
    """

    cond: Block
    body: Block
    symbols: tuple[Symbol, ...]


@dataclass(eq=False)
class Program:
    main: Block
    conditions: tuple[Condition, ...]  # under which each result exists
