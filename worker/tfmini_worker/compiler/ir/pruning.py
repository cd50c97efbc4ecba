"""Dead code elimination, by mark and sweep. It removes unused loop variables too."""

from __future__ import annotations

from dataclasses import fields, replace

from tfmini_worker.compiler.ir.primitives import (
    ListLoad,
    ListPrimitive,
    ListPush,
    ListResize,
    NewList,
    Window,
)
from tfmini_worker.compiler.ir.program import (
    Block,
    Instruction,
    IrTensor,
    Primitive,
    Program,
    While,
)
from tfmini_worker.compiler.ir.sizes import Expression, Symbol, symbols_of


def prune(program: Program) -> Program:
    needed: set[object] = {*program.main.results}
    needed.update(predicate for condition in program.conditions for predicate, _ in condition)
    needed.update(symbols_of(size for x in program.main.results for size in x.shape))
    _mark(program.main, needed)
    return replace(program, main=_swept(program.main, needed))


def symbols_used(instruction: Instruction) -> set[Symbol]:
    """Those in its shapes and its primitive's fields, which include any that it binds."""
    tensors = (*instruction.inputs, *instruction.outputs)
    return symbols_of(
        [*(size for x in tensors for size in x.shape), *_sizes(instruction.primitive)]
    )


def _sizes(value: object) -> list[Expression]:
    if isinstance(value, Primitive | Window):
        value = tuple(getattr(value, field.name) for field in fields(value))  # type: ignore[arg-type]
    if isinstance(value, tuple):
        return [size for each in value for size in _sizes(each)]
    return [value] if isinstance(value, Expression) else []


def _mark(block: Block, needed: set[object]) -> None:
    """Adds the instructions, tensors, symbols and lists that those in `needed` depend on."""
    for each in reversed(block.instructions):
        primitive = each.primitive
        if isinstance(primitive, While):
            _mark_loop(each, primitive, needed)
        elif each not in needed and _is_needed(each, needed):
            needed.update([each, *each.inputs, *symbols_used(each), *dict(each.when)])
            if isinstance(primitive, ListPrimitive):
                needed.add(primitive.list)


def _is_needed(instruction: Instruction, needed: set[object]) -> bool:
    primitive = instruction.primitive
    if isinstance(primitive, NewList | ListLoad | ListResize | ListPush):
        return primitive.list in needed or instruction.can_fail
    is_used = not needed.isdisjoint((*instruction.outputs, *instruction.binds))
    return is_used or instruction.can_fail or primitive.has_effect


def _mark_loop(instruction: Instruction, loop: While, needed: set[object]) -> None:
    """A loop is never removed, since it might not terminate."""
    needed.update([instruction, *loop.cond.results, *dict(instruction.when)])
    changing = {*loop.symbols, *instruction.binds}
    count = 0
    while count < len(needed):
        count = len(needed)
        for first, inside, after, last in _variables(instruction, loop):
            sizes = changing & symbols_of((*inside.shape, *last.shape))
            if not needed.isdisjoint((inside, last, *sizes)):
                needed.update([first, inside, after])
                needed.update(symbols_of((*first.shape, *inside.shape, *after.shape)))
        _mark(loop.body, needed)
        _mark(loop.cond, needed)


def _variables(instruction: Instruction, loop: While) -> list[tuple[IrTensor, ...]]:
    body = loop.body
    return list(zip(instruction.inputs, body.parameters, body.results, instruction.outputs))


def _swept(block: Block, needed: set[object]) -> Block:
    kept = [each for each in block.instructions if each in needed]
    for each in kept:
        if isinstance(loop := each.primitive, While):
            variables = [row for row in _variables(each, loop) if row[1] in needed]
            each.inputs, parameters, results, each.outputs = (
                tuple(row[column] for row in variables) for column in range(4)
            )
            each.primitive = replace(
                loop,
                cond=replace(_swept(loop.cond, needed), parameters=parameters),
                body=replace(_swept(loop.body, needed), parameters=parameters, results=results),
            )
    return replace(block, instructions=kept)
