"""Combines updates into the rows of an array, however many of them name the same row."""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from tfmini_core.dtypes import Array
from tfmini_worker.numerics.summation import BLOCK_TERMS, DOUBLE_BLOCK_TERMS, accumulator

Updates: TypeAlias = Callable[[slice], Array]  # computes the updates in a slice

# `ufunc.at` is fast only on flat arrays, so a row becomes one index for each of its elements.
# Taking a few rows at a time keeps those indices in the cache.
_ELEMENTS_AT_ONCE = 1 << 15
_ROUNDING = (np.add, np.subtract, np.multiply, np.divide)
# Two floats add as one complex number, which takes half the indices.
_PAIRS = {np.dtype(np.float32): np.complex64, np.dtype(np.float64): np.complex128}


def combine_rows(combine: np.ufunc, target: Array, rows: Array, updates: Array | Updates) -> None:
    """`target[rows[i]] = combine(target[rows[i]], updates[i])` for each i, in place.

    `target` is contiguous, and `rows` is a vector that has been checked.
    """
    if not callable(updates):
        updates = updates.reshape(len(rows), math.prod(target.shape[1:])).__getitem__
    if combine not in _ROUNDING or not _would_lose_digits(target, rows):
        _in_order(combine, target, rows, updates, range(len(rows)))
        return
    touched: Array | slice = slice(None)
    if len(target) > len(rows):  # the cost must not depend on the size of a table
        touched, rows = np.unique(rows, return_inverse=True)
    wide = target[touched].astype(accumulator(target.dtype, math.inf))
    if wide.dtype == target.dtype and combine in (np.add, np.subtract):
        _in_blocks(combine, wide, rows, updates)
    else:
        _in_order(combine, wide, rows, updates, range(len(rows)))
    target[touched] = wide


def _would_lose_digits(target: Array, rows: Array) -> bool:
    """Whether some row may get more updates than its type can take one by one."""
    if target.dtype.kind not in "fc":
        return False
    block = {2: 1, 4: BLOCK_TERMS, 8: DOUBLE_BLOCK_TERMS}[target.real.itemsize]
    if len(rows) <= block:
        return False
    if len(rows) > min(block * len(target), target.size):  # sure, or too costly to count
        return True
    buckets = rows if len(target) <= len(rows) else rows % len(rows)
    return bool(np.bincount(buckets).max() > block)


def _in_blocks(combine: np.ufunc, target: Array, rows: Array, updates: Updates) -> None:
    """Where there is no wider type, the busiest rows start again from zero after each block."""
    is_small = target.size <= DOUBLE_BLOCK_TERMS
    busy = slice(None) if is_small else np.flatnonzero(np.bincount(rows) > DOUBLE_BLOCK_TERMS)
    earlier = np.zeros_like(target[busy])
    for start in range(0, len(rows), DOUBLE_BLOCK_TERMS):
        earlier += target[busy]
        target[busy] = 0
        block = range(len(rows))[start : start + DOUBLE_BLOCK_TERMS]
        _in_order(combine, target, rows, updates, block)
    target[busy] += earlier


def _in_order(combine: np.ufunc, target: Array, rows: Array, updates: Updates, span: range) -> None:
    width = math.prod(target.shape[1:])
    if not width:
        return
    flat = target.reshape(-1)
    is_paired = width % 2 == 0 and combine in (np.add, np.subtract) and flat.dtype in _PAIRS
    if is_paired:
        flat, width = flat.view(_PAIRS[flat.dtype]), width // 2
    columns, step = np.arange(width), max(1, _ELEMENTS_AT_ONCE // width)
    for start in span[::step]:
        part = slice(start, min(start + step, span.stop))
        places = rows[part] if width == 1 else rows[part, None] * np.int64(width) + columns
        values = np.ascontiguousarray(updates(part), target.dtype).reshape(-1)
        combine.at(flat, places.reshape(-1), values.view(flat.dtype) if is_paired else values)
