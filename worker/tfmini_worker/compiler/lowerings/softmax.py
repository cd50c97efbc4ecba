"""Softmax and the losses built on it. A row's passes follow each other while it is in the cache."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from tfmini_core.ir import Node
from tfmini_worker.compiler import vector_math
from tfmini_worker.compiler.lowering import lowering
from tfmini_worker.compiler.lowerings.indexing import require_indices
from tfmini_worker.compiler.native.builder import Builder
from tfmini_worker.compiler.native.reduce import lanes_for, reduce_run
from tfmini_worker.compiler.native.splitting import tasks_for
from tfmini_worker.compiler.native.types import I64
from tfmini_worker.compiler.native.values import Int, Value
from tfmini_worker.compiler.steps import Out
from tfmini_worker.compiler.tensors import Sizes, Tensor
from tfmini_worker.compiler.trace import Refusal, Trace


@lowering("Softmax", "LogSoftmax")
def softmax(t: Trace, logits: Tensor, *, node: Node) -> Tensor:
    result = t.empty(logits.shape, logits.dtype)
    emit = _emit_softmax if node.op == "Softmax" else _emit_log_softmax
    t.call(emit, _matrix(logits), logits, Out(result))
    return result


@lowering("SoftmaxCrossEntropyWithLogits")
def cross_entropy(t: Trace, logits: Tensor, labels: Tensor, *, outs: list[Sizes]) -> list[Tensor]:
    loss, backprop = (t.empty(shape, logits.dtype) for shape in outs)
    inputs = (x.broadcast(backprop.shape) for x in (logits, labels))
    t.call(_emit_cross_entropy, _matrix(backprop), *inputs, Out(loss), Out(backprop))
    return [loss, backprop]


@lowering("SparseSoftmaxCrossEntropyWithLogits")
def sparse_cross_entropy(t: Trace, logits: Tensor, labels: Tensor) -> list[Tensor]:
    loss, backprop = t.empty(labels.shape, logits.dtype), t.empty(logits.shape, logits.dtype)
    require_indices(t, labels, logits.shape[1])
    t.call(_emit_sparse_cross_entropy, _matrix(logits), logits, labels, Out(loss), Out(backprop))
    return [loss, backprop]


def _matrix(x: Tensor) -> tuple[int, int]:
    if not x.size:
        raise Refusal("the logits are empty")
    return x.size // x.shape[-1], x.shape[-1]


class _Row:
    """One row of logits, whose exponentials are made in the same row of the result."""

    def __init__(self, f: Builder, index: Value, size: int, logits: Value, result: Value) -> None:
        self._f, self.index, self.size = f, index, size
        self.logits, self.result = logits + index * size, result + index * size
        self.type = logits.type.element.vector(lanes_for(f, logits.type.element, size))
        self.peak = reduce_run(f, "max", self.type, size, self._logits_at)
        self.total = reduce_run(f, "sum", self.type, size, self._store_exponentials)

    def _logits_at(self, start: Int, count: Int) -> Value:
        return self._f.load(self.logits + start, self.type.lanes, count)

    def _store_exponentials(self, start: Int, count: Int) -> Value:
        exponentials = vector_math.call(self._f, "exp", self.shifted(start, count))
        self._f.store(exponentials, self.result + start, count)
        return exponentials

    def shifted(self, start: Int, count: Int) -> Value:
        return self._logits_at(start, count) - self.peak

    def log_total(self) -> Value:
        return vector_math.call(self._f, "log", self.total)

    def normalize(self, minus: Value | None = None) -> None:
        """Turns the exponentials into probabilities, less a row of labels."""
        f, lanes = self._f, self.type.lanes
        for start, count in f.chunks(self.size, lanes):
            value = f.load(self.result + start, lanes, count) / self.total
            if minus is not None:
                value -= f.load(minus + start, lanes, count)
            f.store(value, self.result + start, count)


@contextmanager
def _each_row(f: Builder, shape: tuple[int, int], logits: Value, result: Value) -> Iterator[_Row]:
    rows, size = shape
    with f.parallel(rows, tasks_for(rows * (100 + 2 * size)) > 1) as index:
        yield _Row(f, index, size, logits, result)


def _emit_softmax(f: Builder, shape: tuple[int, int], logits: Value, result: Value) -> None:
    with _each_row(f, shape, logits, result) as row:
        row.normalize()


def _emit_log_softmax(f: Builder, shape: tuple[int, int], logits: Value, result: Value) -> None:
    with _each_row(f, shape, logits, result) as row:
        log_total = row.log_total()
        for start, count in f.chunks(row.size, row.type.lanes):
            f.store(row.shifted(start, count) - log_total, row.result + start, count)


def _emit_cross_entropy(
    f: Builder, shape: tuple[int, int], logits: Value, labels: Value, loss: Value, backprop: Value
) -> None:
    with _each_row(f, shape, logits, backprop) as row:
        own, log_total = labels + row.index * row.size, row.log_total()

        def term(start: Int, count: int) -> Value:
            surprise = log_total - row.shifted(start, count)
            return f.load(own + start, row.type.lanes, count) * surprise

        f.store(reduce_run(f, "sum", row.type, row.size, term), loss + row.index)
        row.normalize(minus=own)


def _emit_sparse_cross_entropy(
    f: Builder, shape: tuple[int, int], logits: Value, labels: Value, loss: Value, backprop: Value
) -> None:
    with _each_row(f, shape, logits, backprop) as row:
        # Clamped, as the step that checks the labels may come later.
        label = f.min(f.max(f.cast(f.load(labels + row.index), I64), 0), row.size - 1)
        f.store(row.log_total() - (f.load(row.logits + label) - row.peak), loss + row.index)
        row.normalize()
        f.store(f.load(row.result + label) - 1, row.result + label)
