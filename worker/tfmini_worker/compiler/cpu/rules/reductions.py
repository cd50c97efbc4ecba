"""Primitives that work along an axis. Their kernels see the shape `[outer, axis, inner]`."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from tfmini_worker.compiler.cpu.selection import Selection, rule
from tfmini_worker.compiler.cpu.statements import Allocator, Out
from tfmini_worker.compiler.cpu.views import View
from tfmini_worker.compiler.ir import primitives as p
from tfmini_worker.compiler.ir.program import Instruction
from tfmini_worker.compiler.ir.sizes import Size, Sizes, constants, product
from tfmini_worker.compiler.native import softmax
from tfmini_worker.compiler.native.builder import Builder, Workspace
from tfmini_worker.compiler.native.epilogue import Epilogue
from tfmini_worker.compiler.native.reduce import Axes, emit_position, emit_reduce, emit_scan
from tfmini_worker.compiler.native.values import Int, Value


def _around(shape: Sequence[Size], axis: int) -> Sizes:
    return product(shape[:axis]), shape[axis], product(shape[axis + 1 :])


@rule(p.Reduce)
def reduce(s: Selection, primitive: p.Reduce, each: Instruction, x: View) -> View | None:
    """A transposed view is reduced as it is stored, and neighbouring axes together."""
    order = (not x.is_dense and x.stored_order) or list(range(x.rank))
    kept = [axis for axis in order if axis not in primitive.axes]
    shape = tuple(x.shape[axis] for axis in kept)
    long_axes = [axis for axis in order if x.shape[axis] != 1]
    groups = [
        (is_reduced, product(x.shape[axis] for axis in axes))
        for is_reduced, axes in itertools.groupby(long_axes, primitive.axes.__contains__)
    ]
    x, sizes = x.transposed(order), [size for _, size in groups]
    reduced = [index for index, (is_reduced, _) in enumerate(groups) if is_reduced]
    known = constants(sizes)
    for index in sorted(reduced, key=lambda index: -known[index] if known else index):
        outer, _, inner = around = _around(sizes, index)
        sizes[index] = 1
        source, x = x, s.empty(sizes, x.dtype)
        result = Out(x, outer if inner == 1 else inner)
        s.call(_emit_reduce, primitive.combiner, around, source, result, Allocator.WORKSPACE)
    stored = s.dense(x).reshaped(shape)
    return stored and stored.transposed([kept.index(axis) for axis in sorted(kept)])


def _emit_reduce(
    f: Builder,
    kind: p.Combiner,
    axes: tuple[Int, Int, Int],
    source: Value,
    result: Value,
    workspace: Workspace,
    epilogue: Epilogue | None,
) -> None:
    emit_reduce(f, kind, Axes(*axes), source, result, workspace, epilogue)


@rule(p.ArgReduce)
def arg_reduce(s: Selection, primitive: p.ArgReduce, each: Instruction, x: View) -> View:
    result = s.output(each.outputs[0])
    s.call(
        _emit_along,
        emit_position,
        primitive.combiner,
        _around(x.shape, primitive.axis),
        x,
        Out(result),
    )
    return result


@rule(p.Scan)
def scan(s: Selection, primitive: p.Scan, each: Instruction, x: View) -> View:
    result, around = s.output(each.outputs[0]), _around(x.shape, primitive.axis)
    options = primitive.exclusive, primitive.reverse
    s.call(_emit_along, emit_scan, primitive.combiner, around, *options, x, Out(result))
    return result


def _emit_along(
    f: Builder, emit: Callable[..., None], kind: p.Combiner, axes: tuple[Int, Int, Int], *rest: Any
) -> None:
    emit(f, kind, Axes(*axes), *rest)


@rule(p.Softmax)
def softmax_(s: Selection, primitive: p.Softmax, each: Instruction, x: View) -> View:
    result, emit = (
        s.output(each.outputs[0]),
        softmax.emit_log_softmax if primitive.is_log else softmax.emit_softmax,
    )
    if x.size != 0:
        s.call(_emit_unless_empty, emit, product(x.shape[:-1]), x.shape[-1], x, Out(result))
    return result


def _emit_unless_empty(
    f: Builder, emit: Callable[..., None], rows: Int, size: Int, *arrays: Value
) -> None:
    with f.when(size > 0):
        emit(f, rows, size, *arrays)


@rule(p.CrossEntropy)
def cross_entropy(
    s: Selection, primitive: p.CrossEntropy, each: Instruction, logits: View, labels: View
) -> list[View]:
    results = list(map(s.output, each.outputs))
    emit = softmax.emit_sparse_cross_entropy if labels.rank == 1 else softmax.emit_cross_entropy
    s.call(emit, *logits.shape, logits, labels, *map(Out, results), can_fail=each.can_fail)
    return results
