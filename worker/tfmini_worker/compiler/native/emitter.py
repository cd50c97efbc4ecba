"""Collects LLVM IR as text: functions, blocks, names and declarations.

Text is several times faster to produce than llvmlite's object model, and is its own cache key.
Every name in it is a counter or comes from this package, so a user's words never reach LLVM.
"""

from __future__ import annotations

import hashlib
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field

from tfmini_worker.compiler.native.target import Target
from tfmini_worker.compiler.native.types import Type

PARALLEL_FOR = "tfmini_parallel_for"  # the engine binds this name to the pool
SELF = "@self"  # a kernel's name is the hash of its text, so it is filled in last


@dataclass(frozen=True, eq=False)
class Kernel:
    """A finished function. Equal code has an equal `symbol`, and is compiled once."""

    symbol: str
    ir: str = field(repr=False)
    target: Target
    parameters: tuple[Type, ...]
    returns: Type | None
    callees: tuple[Kernel, ...] = field(repr=False)


class Frame:
    """One LLVM function in the making: the kernel itself, or the body of a parallel loop."""

    def __init__(self, header: str) -> None:
        self.header = header
        self.entry: list[str] = []  # allocations and captured values, which dominate all else
        self.body: list[str] = []
        self.block = "entry"
        self.stack_bytes = 0
        self.captures: dict[str, Type] = {}

    def text(self) -> str:
        return "\n".join([f"{self.header} #0 {{", "entry:", *self.entry, *self.body, "}"])


class Module:
    """The functions and declarations that become one kernel."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.functions: list[str] = []
        self.declarations: dict[str, str] = {}
        self.callees: dict[str, Kernel] = {}
        self._numbers = itertools.count()

    def fresh(self, prefix: str) -> str:
        return f"{prefix}{next(self._numbers)}"

    def declare(self, name: str, returns: Type | None, parameters: Sequence[Type]) -> None:
        if name not in self.declarations:
            listed = ", ".join(each.ir for each in parameters)
            # So that a bundle can be linked for some of its kernels, without the others' callees.
            linkage = "extern_weak " if name in self.callees or name == PARALLEL_FOR else ""
            self.declarations[name] = f"declare {linkage}{returns or 'void'} @{name}({listed})"

    def finish(self, parameters: Sequence[Type], returns: Type | None) -> Kernel:
        bits = self.target.vector_bytes * 8
        attributes = f'nounwind "prefer-vector-width"="{bits}" "min-legal-vector-width"="{bits}"'
        text = "\n".join(
            [*self.declarations.values(), *self.functions, f"attributes #0 = {{ {attributes} }}"]
        )
        digest = hashlib.sha256(f"{self.target}{text}".encode())
        symbol = "k" + digest.hexdigest()[:40]
        return Kernel(
            symbol,
            text.replace(SELF, "@" + symbol),
            self.target,
            tuple(parameters),
            returns,
            tuple(self.callees.values()),
        )
