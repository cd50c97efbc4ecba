"""Softmax and the losses built on it. A row's passes follow each other while it is in the cache.

Every array but a loss or the sparse labels is `[rows, size]`, and `size` is at least 1.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tfmini_worker.compiler.native import vector_math
from tfmini_worker.compiler.native.builder import Builder
from tfmini_worker.compiler.native.compensation import summing_loop
from tfmini_worker.compiler.native.indexing import any_outside, load_index
from tfmini_worker.compiler.native.reduce import identity, lanes_for
from tfmini_worker.compiler.native.splitting import should_parallelize
from tfmini_worker.compiler.native.values import Int, Value
from tfmini_worker.compiler.native.vector_spans import VectorSpan


def emit_softmax(f: Builder, rows: Int, size: Int, logits: Value, result: Value) -> None:
    with _each_row(f, rows, size, logits, result) as row:
        row.normalize()


def emit_log_softmax(f: Builder, rows: Int, size: Int, logits: Value, result: Value) -> None:
    with _each_row(f, rows, size, logits, result) as row:
        log_total = row.log_total()
        for start, count in row.vectors():
            f.store(row.shifted(start, count) - log_total, row.result + start, count)


def emit_cross_entropy(
    f: Builder, rows: Int, size: Int, logits: Value, labels: Value, loss: Value, backprop: Value
) -> None:
    with _each_row(f, rows, size, logits, backprop) as row:
        own, log_total = labels + row.index * size, row.log_total()

        def term(start: Int, count: Int) -> Value:
            surprise = log_total - row.shifted(start, count)
            return f.load(own + start, row.run.lanes, count) * surprise

        f.store(row.sum(term, term(row.run.whole, row.run.rest)), loss + row.index)
        row.normalize(minus=own)


def emit_sparse_cross_entropy(
    f: Builder, rows: Int, size: Int, logits: Value, labels: Value, loss: Value, backprop: Value
) -> Value:
    """Returns whether a label is out of range, and then writes nothing."""
    failed = any_outside(f, labels, rows, size)
    with f.when(~failed), _each_row(f, rows, size, logits, backprop) as row:
        label = load_index(f, labels, row.index)
        f.store(row.log_total() - (f.load(row.logits + label) - row.peak), loss + row.index)
        row.normalize()
        f.store(f.load(row.result + label) - 1, row.result + label)
    return failed


@contextmanager
def _each_row(f: Builder, rows: Int, size: Int, logits: Value, result: Value) -> Iterator[_Row]:
    run = VectorSpan(f, size, lanes_for(f, logits.type.element, size))
    with f.parallel(rows, should_parallelize(rows * (100 + 2 * size))) as index:
        yield _Row(f, run, index, logits, result)


class _Row:
    """One row of logits, whose exponentials are made in the same row of the result.

    Those of the last vector stay in a register, as a load would have to wait for a masked store.
    """

    def __init__(
        self, f: Builder, run: VectorSpan, index: Value, logits: Value, result: Value
    ) -> None:
        self._f, self.run, self.index = f, run, index
        self.logits, self.result = logits + index * run.size, result + index * run.size
        element = logits.type.element
        # The peak may pass over a NaN, which spoils the row through the total anyway.
        self.peak = run.fold(f.max, identity("max", element), self.logits)
        self._last = vector_math.call(f, "exp", self.shifted(run.whole, run.rest))
        self.total = self.sum(self._store_exponentials, self._last)

    def _store_exponentials(self, start: Int, count: Int) -> Value:
        exponentials = vector_math.call(self._f, "exp", self.shifted(start, count))
        self._f.store(exponentials, self.result + start, count)
        return exponentials

    def vectors(self) -> Iterator[tuple[Int, Int]]:
        """The start and count of each."""
        with self._f.loop(0, self.run.whole, self.run.lanes) as start:
            yield start, self.run.lanes
        yield self.run.whole, self.run.rest

    def sum(self, term: Callable[[Int, Int], Value], last: Value) -> Value:
        """The sum of `term(start, count)` for each whole vector, and of the `last` one."""
        f, run = self._f, self.run
        total = f.variable(f.const(last.type, 0))
        if run.whole != 0:
            with summing_loop(f, [total], 0, run.whole, run.lanes) as start:
                total.set(total.get() + term(start, run.lanes))
        return f.sum_lanes(total.get() + run.padded(last, 0))

    def shifted(self, start: Int, count: Int) -> Value:
        return self._f.load(self.logits + start, self.run.lanes, count) - self.peak

    def log_total(self) -> Value:
        return vector_math.call(self._f, "log", self.total)

    def normalize(self, minus: Value | None = None) -> None:
        """Turns the exponentials into probabilities, less a row of labels."""
        f, run = self._f, self.run

        def write(exponentials: Value, start: Int, count: Int) -> None:
            value = exponentials / self.total
            if minus is not None:
                value -= f.load(minus + start, run.lanes, count)
            f.store(value, self.result + start, count)

        with f.loop(0, run.whole, run.lanes) as start:
            write(f.load(self.result + start, run.lanes), start, run.lanes)
        write(self._last, run.whole, run.rest)
