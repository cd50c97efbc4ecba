"""Stream compaction: the distinct ids of a vector, and the positions where a mask is true."""

from __future__ import annotations

from tfmini_worker.compiler.native.builder import Builder, Workspace
from tfmini_worker.compiler.native.types import BOOL, I32, I64, U64
from tfmini_worker.compiler.native.values import Int, Value

_GOLDEN_RATIO = 0x9E3779B97F4A7C15  # as a multiplier, it spreads ids over the high bits


def emit_unique(
    f: Builder, size: Int, ids: Value, values: Value, places: Value, workspace: Workspace
) -> Value:
    """Writes the distinct integers in the order they first come, and each id's place among them.

    Returns how many there are. `values` can hold `size`, which is below 2**29.
    """
    # An open hash table, at most half full, of one more than each id's place in `values`.
    bits = _bit_length(f, 2 * size + 1)
    table, found = workspace(I32, 1 << bits), f.variable(0)
    f.clear(table, 1 << bits)
    with f.loop(0, size) as position:
        id = f.load(ids + position)
        slot = f.variable(f.cast(id, U64) * _GOLDEN_RATIO >> 64 - bits)
        with f.forever() as leave:
            # The id is stored even if it is not new, since a branch on that could not be predicted.
            f.store(id, values + found.get())
            entry = f.cast(f.load(table + slot.get()), I64)
            place = f.select(entry.eq(0), found.get(), entry - 1)
            leave.when(f.load(values + place).eq(id))
            slot.set(slot.get() + 1 & (1 << bits) - 1)
        f.store(f.cast(place + 1, I32), table + slot.get())
        f.store(f.cast(place, places.type.element), places + position)
        found.set(f.max(place + 1, found.get()))
    return found.get()


def _bit_length(f: Builder, number: Int) -> Int:
    if isinstance(number, int):
        return number.bit_length()
    return 64 - f.external("llvm.ctlz.i64", I64, number, f.const(BOOL, 0))


def emit_compact(f: Builder, size: Int, mask: Value, positions: Value) -> Value:
    """Writes the positions of the elements that are not zero, and returns how many there are.

    `positions` can hold `size`, and may hold anything after those.
    """
    found = f.variable(0)
    with f.loop(0, size) as position:
        # Every position is written and only some are kept: a branch could not be predicted.
        f.store(position, positions + found.get())
        found.set(found.get() + f.cast(f.cast(f.load(mask + position), BOOL), I64))
    return found.get()
