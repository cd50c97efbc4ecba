"""The two kinds of step that every op is written in. Steps are ordered only by their buffers."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

from tfmini_worker.compiler.tensors import Home, Rows, Tensor


@dataclass(eq=False, slots=True)
class Step:
    node: str  # the source node that it is charged to
    function: Callable[..., Any]
    reads: list[Tensor]
    writes: list[Tensor]
    can_fail: bool

    @property
    def has_effect(self) -> bool:
        """Whether it changes something that outlasts the call."""
        return any(tensor.buffer.home is Home.VARIABLE for tensor in self.writes)


@dataclass(eq=False, slots=True)
class Map(Step):
    """`writes = function(emitter, *reads, **keywords)` at each position of one common shape."""

    keywords: tuple[tuple[str, Hashable], ...]
    size: int
    rows: Rows | None


class Pointer(NamedTuple):
    """An argument of a Call: the address of one of its `reads` or `writes`."""

    is_written: bool
    position: int
    is_count: bool = False  # pass the integer that is there, not the address


@dataclass(eq=False, slots=True)
class Call(Step):
    """`function(builder, *arguments)` emits the code, and returns a failure flag if `can_fail`."""

    arguments: tuple[Hashable, ...]
    columns: int  # if not 0, `writes[0]` goes through an epilogue, in rows of this length


class Out(NamedTuple):
    """Marks a dense tensor that a Call writes. It may first read what earlier steps left there.

    With `columns`, the function also gets the keyword `epilogue`, which may be None. If it is not,
    the pointer is null: results must go only through the epilogue, in rows of that length.
    """

    tensor: Tensor
    columns: int = 0
