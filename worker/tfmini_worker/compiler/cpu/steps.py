"""The three kinds of step that primitives become. Steps are ordered by their buffers and fences."""

from __future__ import annotations

import enum
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from tfmini_worker.compiler.cpu.views import Buffer, Home, View
from tfmini_worker.compiler.ir.formulas import Formula
from tfmini_worker.compiler.ir.sizes import Size

When: TypeAlias = tuple[
    tuple[Buffer, bool], ...
]  # registers, each with the truth that it must have


@dataclass(eq=False, slots=True)
class Step:
    node: str  # the source node that it is charged to
    when: When
    reads: list[View]
    writes: list[View]
    can_fail: bool
    # No later step may move above it, as it sets or checks a size or a predicate that they rely on.
    is_fence: bool

    @property
    def has_effect(self) -> bool:
        """Whether it changes something that outlasts the call."""
        return any(view.buffer.home is Home.VARIABLE for view in self.writes)


@dataclass(eq=False, slots=True)
class Map(Step):
    """`writes = formula(*reads)` at each position of one common shape."""

    formula: Formula
    size: Size


@dataclass(eq=False, slots=True)
class Call(Step):
    """`emit(builder, *arguments)` writes the code, and may give a flag that is true on failure."""

    emit: Callable[..., Any]
    arguments: tuple[Hashable, ...]
    columns: Size | None  # if set, `writes[0]` goes through an epilogue, in rows of this length


@dataclass(eq=False, slots=True)
class Loop(Step):
    """Runs `head`, and for as long as that leaves the register true, `body` and `head` again.

    Its reads and writes are those of all its steps.
    """

    head: list[Step]
    predicate: Buffer
    body: list[Step]

    def summarize(self) -> None:
        inner = self.head + self.body
        self.reads = [*{x.buffer: x for step in inner for x in step.reads}.values()]
        self.writes = [*{x.buffer: x for step in inner for x in step.writes}.values()]
        self.can_fail = any(step.can_fail for step in inner)


def flattened(steps: Sequence[Step]) -> Iterator[Step]:
    """In order, with each loop before its own steps."""
    for step in steps:
        yield step
        if isinstance(step, Loop):
            yield from flattened(step.head + step.body)


# What a Call can be given, besides a View that it reads, sizes, and constants.


class Out(NamedTuple):
    """A dense view that it writes. It may first read what earlier steps left there.

    With `columns`, `emit` also gets the keyword `epilogue`, which may be None. If it is not, the
    pointer is null: results must go only through the epilogue, in rows of that length.
    """

    view: View
    columns: Size | None = None


@dataclass(frozen=True)
class Shared:
    """A dense view that it keeps a reference to. It gets the address and the block, as integers."""

    view: View


@dataclass(frozen=True)
class Reference:
    """A buffer whose reference it sets or takes. It gets a pointer to the two registers."""

    buffer: Buffer


@dataclass(frozen=True)
class RunTime:
    """A size that is passed at run time even if it is known, so that more calls share a kernel."""

    size: Size


class Service(enum.Enum):
    HEAP = enum.auto()
    WORKSPACE = enum.auto()


class Use(enum.Enum):
    POINTER = enum.auto()
    ADDRESS = enum.auto()
    BLOCK = enum.auto()
    REFERENCE = enum.auto()


@dataclass(frozen=True)
class Place:
    """What a Call's arguments hold in place of one of its `reads` or `writes`."""

    use: Use
    is_written: bool
    position: int

    def view(self, call: Call) -> View:
        return (call.writes if self.is_written else call.reads)[self.position]
