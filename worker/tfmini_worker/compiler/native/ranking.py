"""The greatest few of each row, in order. Of equal values the first is ahead; NaN comes last.

Values are compared by their keys: unsigned integers that ascend in that order. A few are kept by
insertion, and more by a radix sort. Both are stable, and both are kernels that all sizes share.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from tfmini_worker.compiler.native.builder import Builder, Workspace
from tfmini_worker.compiler.native.emitter import Kernel
from tfmini_worker.compiler.native.reduce import identity, lanes_for
from tfmini_worker.compiler.native.splitting import Split, cores, should_parallelize
from tfmini_worker.compiler.native.target import Target
from tfmini_worker.compiler.native.types import BOOL, I64, U32, U64, Type
from tfmini_worker.compiler.native.values import Int, Value, least
from tfmini_worker.compiler.native.vector_spans import is_at_most

_MAX_INSERTED = 64  # beyond this, a sort beats insertion
_SHORT_DIGIT, _LONG_DIGIT = 8, 11  # bits; a long one pays if there are more keys than buckets


def emit_top_k(
    f: Builder,
    rows: Int,
    size: Int,
    k: Int,
    x: Value,
    values: Value,
    places: Value,
    workspace: Workspace,
) -> None:
    """From `[rows, size]` to `[rows, k]`, where `0 <= k <= size < 2**32`."""
    types, operands = (x.type.element, places.type.element), (rows, size, k, x, values, places)
    if isinstance(k, Value) or k <= _MAX_INSERTED:
        with f.when(k > 0), f.when(k <= _MAX_INSERTED):
            f.call(_inserter(f.target, *types), *operands)
    if not is_at_most(k, _MAX_INSERTED):
        with f.when(k > _MAX_INSERTED), f.when(rows > 0):
            tasks = least(rows, cores())
            lists = [workspace(each, 2 * tasks * size) for each in (_key_type(types[0]), U32)]
            f.call(_sorter(f.target, *types), *operands, tasks, *lists)


def _key_type(element: Type) -> Type:
    return U64 if element.bits == 64 else U32


def _key(f: Builder, x: Value) -> Value:
    element = x.type.scalar
    unsigned = _key_type(element)
    signed, greatest_key = Type("int", unsigned.bits), identity("min", unsigned)
    middle = identity("min", signed)  # the key of zero, where there are negative numbers
    if not element.is_float:
        return (middle if element.kind == "int" else greatest_key) - f.cast(x, unsigned)
    bits = f.bitcast(x, unsigned)
    magnitude = bits & middle  # both zeros get one key
    key = f.select(bits > middle, middle + magnitude, middle - magnitude)
    return f.select(x.ne(x), greatest_key, key)


class _Entries(NamedTuple):
    """Keys, and the place in the row that each came from."""

    keys: Value
    places: Value

    def get(self, f: Builder, index: Int) -> tuple[Value, Value]:
        return f.load(self.keys + index), f.load(self.places + index)

    def put(self, f: Builder, index: Int, key: Value, place: Value) -> None:
        f.store(key, self.keys + index)
        f.store(f.cast(place, U32), self.places + index)

    def after(self, count: Int) -> _Entries:
        return _Entries(self.keys + count, self.places + count)


def _parameters(element: Type, place: Type) -> list[Type]:
    return [I64, I64, I64, element.pointer, element.pointer, place.pointer]


def _write_row(f: Builder, k: Value, order: Value, x: Value, values: Value, places: Value) -> None:
    with f.loop(0, k) as index:
        place = f.load(order + index)
        f.store(f.load(x + place), values + index)
        f.store(f.cast(place, places.type.element), places + index)


@functools.cache
def _inserter(target: Target, element: Type, place: Type) -> Kernel:
    """Top k by insertion. Whole vectors are skipped unless a key beats the k-th best so far."""
    f = Builder(_parameters(element, place), target=target)
    rows, size, k, x, values, places = f.arguments
    key_type, lanes = _key_type(element), lanes_for(f, element, size)
    with f.parallel(rows, should_parallelize(rows * (size + 50 * k))) as row:
        first, spilled = x + row * size, f.scratch(key_type, lanes)
        # One spare entry takes what falls off the end.
        kept = _Entries(*(f.scratch(each, _MAX_INSERTED + 1) for each in (key_type, U32)))
        threshold = f.variable(f.const(key_type, 0))
        for start, count in f.chunks(size, lanes):
            keys = _key(f, f.load(first + start, lanes, count))
            wanted = ((keys < threshold.get()) | (start < k)) & f.first_lanes(count, lanes)
            with f.when(f.any_lane(wanted)):
                f.store(keys, spilled)
                with _each_true_lane(f, wanted) as lane:
                    _insert(f, kept, f.min(start + lane, k), f.load(spilled + lane), start + lane)
                threshold.set(f.load(kept.keys + (f.min(start + count, k) - 1)))
        _write_row(f, k, kept.places, first, values + row * k, places + row * k)
    return f.finish()


@contextmanager
def _each_true_lane(f: Builder, mask: Value) -> Iterator[Value]:
    """A loop over the lanes in which `mask` holds. There must be one."""
    left = f.variable(f.cast(f.bitcast(mask, Type("uint", mask.type.lanes)), I64))
    with f.forever() as leave:
        yield f.external("llvm.cttz.i64", I64, left.get(), f.const(BOOL, 1))
        left.set(left.get() & left.get() - 1)
        leave.when(left.get().eq(0))


def _insert(f: Builder, kept: _Entries, length: Value, key: Value, place: Value) -> None:
    gap = f.variable(length)
    with f.forever() as settled:
        settled.when(gap.get().eq(0))
        ahead = kept.get(f, gap.get() - 1)
        settled.when(ahead[0] <= key)
        kept.put(f, gap.get(), *ahead)
        gap.set(gap.get() - 1)
    kept.put(f, gap.get(), key, place)


@functools.cache
def _sorter(target: Target, element: Type, place: Type) -> Kernel:
    """Each task has two lists as long as a row, between which the keys go to and fro."""
    key_type = _key_type(element)
    f = Builder([*_parameters(element, place), I64, key_type.pointer, U32.pointer], target=target)
    rows, size, k, x, values, places, tasks, *memory = f.arguments
    lanes = lanes_for(f, element, size)
    with f.parallel(tasks, should_parallelize(rows * size * 10)) as task:
        own, buckets = _Entries(*memory).after(2 * task * size), f.scratch(U32, 1 << _LONG_DIGIT)
        with f.loop(*Split(rows, tasks).bounds(f, task)) as row:
            first = x + row * size
            for start, count in f.chunks(size, lanes):
                f.store(_key(f, f.load(first + start, lanes, count)), own.keys + start, count)
                numbers = f.const_vector(U32, range(lanes)) + f.cast(f.coerce(start, I64), U32)
                f.store(numbers, own.places + start, count)
            length = f.variable(size)
            with f.when(2 * k < size):
                length.set(_keep_candidates(f, own, size, k, buckets))
            order = _radix_sort(f, own, size, length.get(), buckets)
            _write_row(f, k, order, first, values + row * k, places + row * k)
    return f.finish()


class _Digit(NamedTuple):
    """Some bits of a key."""

    shift: Value
    bits: Value

    def of(self, f: Builder, key: Value) -> Value:
        return f.cast(key >> f.cast(self.shift, key.type), I64) & (1 << self.bits) - 1

    def tally(self, f: Builder, keys: Value, length: Value, buckets: Value) -> None:
        """Counts the keys that have each value of this digit."""
        f.clear(buckets, 1 << self.bits)
        with f.loop(0, length) as index:
            bucket = buckets + self.of(f, f.load(keys + index))
            f.store(f.load(bucket) + 1, bucket)


def _digit_bits(f: Builder, length: Value) -> Value:
    return f.select(length > 1 << _LONG_DIGIT, _LONG_DIGIT, _SHORT_DIGIT)


def _keep_candidates(f: Builder, own: _Entries, size: Value, k: Value, buckets: Value) -> Value:
    """Drops the keys whose leading digit shows that `k` others are ahead. Returns how many stay."""
    bits = _digit_bits(f, size)
    leading = _Digit(own.keys.type.element.bits - bits, bits)
    leading.tally(f, own.keys, size, buckets)
    end, ahead, length = f.variable(0), f.variable(0), f.variable(0)
    with f.forever() as enough:
        ahead.set(ahead.get() + f.cast(f.load(buckets + end.get()), I64))
        end.set(end.get() + 1)
        enough.when(ahead.get() >= k)
    with f.loop(0, size) as index:
        key = f.load(own.keys + index)
        own.put(f, length.get(), key, index)
        length.set(length.get() + f.cast(leading.of(f, key) < end.get(), I64))
    return length.get()


def _radix_sort(f: Builder, own: _Entries, capacity: Value, length: Value, buckets: Value) -> Value:
    """Returns the places in sorted order. The scratch list is `capacity` entries after `own`."""
    bits, current = _digit_bits(f, length), f.variable(0)
    with f.loop(0, own.keys.type.element.bits, bits) as shift:
        digit = _Digit(shift, bits)
        source, destination = own.after(current.get()), own.after(capacity - current.get())
        digit.tally(f, source.keys, length, buckets)
        like_the_first = f.load(buckets + digit.of(f, f.load(source.keys)))
        with f.when(f.cast(like_the_first, I64) < length):
            so_far = f.variable(f.const(U32, 0))
            with f.loop(0, 1 << bits) as value:
                count = f.load(buckets + value)
                f.store(so_far.get(), buckets + value)
                so_far.set(so_far.get() + count)
            with f.loop(0, length) as index:
                key, place = source.get(f, index)
                bucket = buckets + digit.of(f, key)
                position = f.load(bucket)
                f.store(position + 1, bucket)
                destination.put(f, position, key, place)
            current.set(capacity - current.get())
    return own.places + current.get()
