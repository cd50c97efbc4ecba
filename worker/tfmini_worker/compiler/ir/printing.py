"""A program as text, for `TFMINI_DEBUG=ir`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import fields, is_dataclass

from tfmini_worker.compiler.ir.program import (
    Block,
    Cell,
    Instruction,
    IrList,
    IrTensor,
    Program,
    RandomStream,
    While,
)

_MAX_SHOWN = 6  # elements of a constant


def format_program(program: Program) -> str:
    return "\n".join(_Printer().block("main", program.main))


class _Printer:
    def __init__(self) -> None:
        self._numbers: dict[object, int] = {}

    def block(self, title: str, block: Block) -> Iterator[str]:
        yield f"{title}({self._declared(block.parameters)}):"
        for instruction in block.instructions:
            yield from (f"  {line}" for line in self._instruction(instruction))
        yield f"  return {', '.join(map(self._shown, block.results))}".rstrip()

    def _instruction(self, each: Instruction) -> Iterator[str]:
        primitive = each.primitive
        assert is_dataclass(primitive)
        values = ((field.name, getattr(primitive, field.name)) for field in fields(primitive))
        operands = [*map(self._shown, each.inputs)]
        operands += [f"{k}={self._shown(v)}" for k, v in values if not isinstance(v, Block)]
        made = ", ".join(filter(None, [self._declared(each.outputs), *map(str, each.binds)]))
        when = " and ".join(("" if holds else "not ") + self._shown(x) for x, holds in each.when)
        line = f"{type(primitive).__name__}({', '.join(operands)})"
        yield f"{made and f'{made} = '}{line}{when and f' if {when}'}  # {each.node}"
        if isinstance(primitive, While):
            for title, block in ("cond", primitive.cond), ("body", primitive.body):
                yield from (f"  {line}" for line in self.block(title, block))

    def _declared(self, tensors: Iterable[IrTensor]) -> str:
        return ", ".join(f"{self._shown(x)}: {x}" for x in tensors)

    def _shown(self, value: object) -> str:
        if isinstance(value, tuple):
            return f"({', '.join(map(self._shown, value))})"
        if isinstance(value, Cell):
            return repr(value.variable.name)
        if isinstance(value, IrTensor) and value.known is not None:
            return str(value.known.tolist() if value.known.size <= _MAX_SHOWN else value)
        if isinstance(value, IrTensor | IrList | RandomStream):
            return f"%{self._numbers.setdefault(value, len(self._numbers))}"
        return repr(value) if isinstance(value, str) else str(value)
