"""The stages from a program to the kernels and the table that run it, in order."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from tfmini_worker.compiler.cpu import schedule
from tfmini_worker.compiler.cpu.assembler import Assembly, assemble
from tfmini_worker.compiler.cpu.codegen import build_kernel
from tfmini_worker.compiler.cpu.recipes import describe
from tfmini_worker.compiler.cpu.selection import Selection
from tfmini_worker.compiler.cpu.steps import (
    Loop,
    Map,
    Out,
    RunTime,
    Service,
    Shared,
    Step,
    flattened,
)
from tfmini_worker.compiler.cpu.views import Buffer, Home, View
from tfmini_worker.compiler.ir.formulas import NumpyType
from tfmini_worker.compiler.ir.primitives import ListLoad, ListStore
from tfmini_worker.compiler.ir.program import Block, Cell, Program, Stream, TensorList
from tfmini_worker.compiler.ir.sizes import constants
from tfmini_worker.compiler.native import commands
from tfmini_worker.compiler.native.emitter import Kernel
from tfmini_worker.compiler.native.target import Target

# A variable that changes before a check is copied before each run, so that the run can be undone.
# That pays for small ones, and for those that a loop rewrites whole in every round anyway.
_MOST_SAVED_BYTES = 64 << 10
_MOST_SAVED_FOR_LOOPS = 16 << 20


class LateCheck(Exception):
    """These nodes could fail after a variable has changed that is too large to put back."""

    def __init__(self, nodes: list[str]) -> None:
        self.nodes = nodes


@dataclass
class Module:
    """Python passes the inputs, the outputs, the variables and the streams, in that order."""

    target: Target
    assembly: Assembly
    kernels: list[Kernel]  # for each entry
    outputs: list[View]
    reported: dict[int, NumpyType]  # outputs that only say where a result is, and its shape
    loaded: dict[int, TensorList]  # the inputs that are lists
    stored: dict[int, TensorList]  # and the outputs
    cells: list[Cell]
    written: set[Cell]
    saved: set[Cell]
    streams: list[Stream]
    has_writing_loop: bool
    commit: int  # after this entry, a variable that is not saved may have changed


def generate(program: Program, target: Target) -> Module:
    s, main = Selection(target), program.main
    inputs = [
        s.empty(x.shape, np.int64 if x.dtype.hasobject else x.dtype, Home.INPUT)
        for x in main.parameters
    ]
    s.views.update(zip(main.parameters, inputs))
    s.translate(main, program.conditions)
    outputs = []
    for x, condition in zip(main.results, program.conditions):
        s.node = x.producer.node if x.producer else ""
        with s.under(s.when(condition)):
            outputs.append(_output(s, s.view(x)))

    reported = {i: x.dtype for i, x in enumerate(main.results) if constants(x.shape) is None}
    loaded, stored = _lists_at_the_edge(main)
    steps = schedule.with_effects_last(s.levels[0].steps)
    steps = schedule.without_snapshots(steps, s.snapshots, bool(reported or stored))
    saved = schedule.written_before_checks(steps)
    _check_undoable(steps, saved)
    arrays = [x.buffer for x in (*inputs, *outputs, *s.cells.values(), *s.streams.values())]
    symbols = {symbol: view.buffer for symbol, view in s.symbols.items()}
    assembly = assemble(describe(steps), arrays, symbols)
    written = {x.buffer for step in steps for x in step.writes if x.buffer.home is Home.VARIABLE}
    lasting = written.difference(saved)
    commits = (i for i, x in assembly.launches.items() if not lasting.isdisjoint(x.group.writes))
    commit = next(commits, len(assembly.entries))
    return Module(
        target,
        assembly,
        [build_kernel(recipe, target) for recipe, _ in assembly.entries],
        outputs,
        reported,
        loaded,
        stored,
        list(s.cells),
        {cell for cell, x in s.cells.items() if x.buffer in written},
        {cell for cell, x in s.cells.items() if x.buffer in saved},
        list(s.streams),
        any(isinstance(step, Loop) and step.has_effect for step in steps),
        assembly.loop_starts.get(commit, commit),
    )


def _output(s: Selection, x: View) -> View:
    """An array that Python can allocate before the run."""
    if constants(x.shape) is None:
        record = s.empty((1 + x.rank,), np.int64, Home.OUTPUT)
        s.call(commands.report, Service.HEAP, Out(record), Shared(x), *map(RunTime, x.shape))
        return record
    if not (
        x.buffer.home is Home.SCRATCH and x.is_dense and (x.size, x.offset) == (x.buffer.size, 0)
    ):
        x = s.copied(x)
    x.buffer.home = Home.OUTPUT
    return x


def _lists_at_the_edge(main: Block) -> tuple[dict[int, TensorList], dict[int, TensorList]]:
    loaded, stored = {}, {}
    for each in main.instructions:
        if isinstance(each.primitive, ListLoad):
            loaded[main.parameters.index(each.inputs[0])] = each.primitive.list
        elif isinstance(each.primitive, ListStore):
            stored[main.results.index(each.outputs[0])] = each.primitive.list
    return loaded, stored


def _check_undoable(steps: list[Step], saved: list[Buffer]) -> None:
    in_loops = [inner for step in steps if isinstance(step, Loop) for inner in flattened([step])]
    writes = [
        (x.buffer, step) for step in in_loops if not isinstance(step, Loop) for x in step.writes
    ]
    allowed = {buffer: _MOST_SAVED_FOR_LOOPS for buffer, _ in writes}
    rewritten = {buffer for buffer, step in writes if isinstance(step, Map)}
    for buffer in saved:
        assert isinstance(buffer.size, int)
        size = buffer.size * buffer.dtype.itemsize
        if buffer not in rewritten and size > allowed.get(buffer, _MOST_SAVED_BYTES):
            first = next(
                i for i, step in enumerate(steps) if any(x.buffer is buffer for x in step.writes)
            )
            raise LateCheck([step.node for step in steps[first:] if step.can_fail])
