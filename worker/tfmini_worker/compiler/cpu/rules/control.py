"""Sizes, branches and loops. A tensor passes through the last two by reference."""

from __future__ import annotations

from collections.abc import Sequence

from tfmini_worker.compiler.cpu.selection import Selection, rule
from tfmini_worker.compiler.cpu.statements import (
    Allocator,
    Dynamic,
    LoopStmt,
    Out,
    Reference,
    Retained,
)
from tfmini_worker.compiler.cpu.views import Space, View, whole
from tfmini_worker.compiler.ir import primitives as p
from tfmini_worker.compiler.ir.program import Instruction, IrTensor, While
from tfmini_worker.compiler.ir.sizes import Size, Symbol
from tfmini_worker.compiler.native import commands


@rule(p.ToSize)
def to_size(s: Selection, primitive: p.ToSize, each: Instruction, x: View) -> None:
    s.call(commands.load_register, Out(s.symbols[each.binds[0]]), x, is_fence=True)


@rule(p.FromSize)
def from_size(s: Selection, primitive: p.FromSize, each: Instruction) -> View:
    result = s.output(each.outputs[0])
    s.call(commands.set_register, Out(result), Dynamic(primitive.size))
    return result


@rule(p.Choose)
def choose(s: Selection, primitive: p.Choose, each: Instruction, _: View, *choices: View) -> View:
    result = s.output(each.outputs[0], Space.REFERENCE)
    for holds, choice in zip((True, False), choices):
        with s.under(s.when((*each.when, (each.inputs[0], holds)))):
            _assign(s, [result], [choice], each.binds)
    return result


@rule(While)
def loop(s: Selection, primitive: While, each: Instruction, *initial: View) -> list[View]:
    """Between iterations the outputs hold the loop variables.

    Each iteration moves the references out of them, so that a value is freed at its last use.
    """
    cond, body, node = primitive.cond, primitive.body, each.node
    outputs = [s.output(x, Space.REFERENCE) for x in each.outputs]
    _assign(s, outputs, initial, each.binds)
    predicate = s.registers()
    with s.nested() as head:
        for symbol, size in _bindings(outputs, body.parameters, primitive.symbols):
            s.set_symbol(symbol, size)
        s.views.update(
            (x, whole(view.buffer, x.shape)) for x, view in zip(body.parameters, outputs)
        )
        s.translate(cond)
        s.node = node
        s.call(commands.load_register, Out(predicate), s.view(cond.results[0]))
    with s.nested() as rest:
        for x, view in zip(body.parameters, outputs):
            s.views[x] = s.output(x, Space.REFERENCE)
            s.call(commands.move, Reference(s.views[x].buffer), Reference(view.buffer))
        s.translate(body)
        s.node = node
        _assign(s, outputs, list(map(s.view, body.results)), each.binds)
    level = s.levels[-1]
    stmt = LoopStmt(node, level.when, [], [], False, bool(each.binds), head, predicate.buffer, rest)
    stmt.summarize()
    level.stmts.append(stmt)
    return outputs


def _assign(
    s: Selection, references: Sequence[View], values: Sequence[View], symbols: Sequence[Symbol]
) -> None:
    for reference, value in zip(references, values):
        s.call(commands.share, Allocator.HEAP, Reference(reference.buffer), Retained(value))
    for symbol, size in _bindings(values, references, symbols):
        s.set_symbol(symbol, size)


def _bindings(
    values: Sequence[View], patterns: Sequence[View | IrTensor], symbols: Sequence[Symbol]
) -> list[tuple[Symbol, Size]]:
    """For each symbol in the patterns' shapes, the size at its place in the values'."""
    sizes = {a: b for x, value in zip(patterns, values) for a, b in zip(x.shape, value.shape)}
    return [(symbol, sizes[symbol.size]) for symbol in symbols if symbol.size in sizes]
