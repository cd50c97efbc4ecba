"""Permutes the axes of an array, in blocks that are turned over in registers."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tfmini_worker.compiler.native.builder import Builder
from tfmini_worker.compiler.native.splitting import specialize, tasks_for, unravel
from tfmini_worker.compiler.native.types import U8, Type
from tfmini_worker.compiler.native.values import Int, Value, ceil_div

_BLOCK = 32  # a block's rows and columns, so that it stays in the cache even at awkward strides
_CONFLICTING_BYTES = 1024  # rows a multiple of this apart share a few cache sets
_GROUP_BYTES = 16  # shuffles are cheap within this much of a vector


def emit_transpose(
    f: Builder, shape: Sequence[int], permutation: Sequence[int], source: Value, result: Value
) -> None:
    """`result = np.transpose(source, permutation)`, for a `source` of `shape`."""
    if math.prod(shape) == 0:
        return
    if source.type.element.kind == "bool":
        source, result = f.cast(source, U8.pointer), f.cast(result, U8.pointer)
    sizes, strides = _merged_axes(shape, permutation)
    shared = tasks_for(math.prod(shape)) > 1
    if strides[-1] == 1:
        with f.parallel(math.prod(sizes[:-1]), shared) as row:
            offset = _dot(unravel(row, sizes[:-1]), strides)
            f.copy(result + row * sizes[-1], source + offset, sizes[-1])
        return
    inner = strides.index(1)
    result_strides = [math.prod(sizes[axis + 1 :]) for axis in range(len(sizes))]
    blocks = [_BLOCK if axis in (inner, len(sizes) - 1) else 1 for axis in range(len(sizes))]
    grid = [ceil_div(size, block) for size, block in zip(sizes, blocks)]
    with f.parallel(math.prod(grid), shared) as task:
        corner = [index * block for index, block in zip(unravel(task, grid), blocks)]
        block_source = source + _dot(corner, strides)
        block_result = result + _dot(corner, result_strides)
        height, width = (f.min(sizes[axis] - corner[axis], _BLOCK) for axis in (-1, inner))
        for rows in specialize(f, height, _block_sizes(sizes[-1])):
            for columns in specialize(f, width, _block_sizes(sizes[inner])):
                _transpose_block(
                    f, block_source, strides[-1], block_result, result_strides[inner], rows, columns
                )


def _transpose_block(
    f: Builder,
    source: Value,
    source_stride: int,
    result: Value,
    result_stride: int,
    rows: int,
    columns: int,
) -> None:
    element = source.type.element
    if result_stride * element.size % _CONFLICTING_BYTES:
        transpose_matrix(f, source, source_stride, result, result_stride, rows, columns)
        return
    # The result's rows would evict each other half written, so each is written in one go.
    staged = f.scratch(element, _BLOCK * _BLOCK)
    transpose_matrix(f, source, source_stride, staged, _BLOCK, rows, columns)
    with f.loop(0, columns) as column:
        f.copy(result + column * result_stride, staged + column * _BLOCK, rows)


def transpose_matrix(
    f: Builder,
    source: Value,
    source_stride: int,
    result: Value,
    result_stride: int,
    rows: int,
    columns: Int,
) -> None:
    """`result[column, row] = source[row, column]`, on one thread."""
    element = source.type.element
    group = min(_GROUP_BYTES // element.size, 8)
    lanes = min(f.target.lanes(element), max(group, 8))
    for row, height in f.chunks(rows, lanes):
        for column, width in f.chunks(columns, group):
            assert isinstance(height, int)
            corner = source + (row * source_stride + column)
            target = result + (column * result_stride + row)
            if isinstance(width, int):
                turned = _turn(f, element, corner, source_stride, height, width, group, lanes)
                for index, vector in enumerate(turned[:width]):
                    f.store(vector, target + index * result_stride, height)
            else:
                with f.loop(0, width) as j, f.loop(0, height) as i:
                    f.store(
                        f.load(corner + (i * source_stride + j)), target + (j * result_stride + i)
                    )


def _turn(
    f: Builder,
    element: Type,
    corner: Value,
    stride: int,
    rows: int,
    columns: int,
    group: int,
    lanes: int,
) -> list[Value]:
    """The columns of a block of at most `lanes` rows and `group` columns, a vector each."""
    zero = f.const(element.vector(group), 0)
    vectors = [
        f.load(corner + row * stride, group, columns) if row < rows else zero
        for row in range(lanes)
    ]
    while len(vectors) > group:  # row i shares a vector with rows i + group, i + 2 * group, ...
        joined = range(2 * vectors[0].type.lanes)
        firsts = [i for i in range(len(vectors)) if i // group % 2 == 0]
        vectors = [f.shuffle(vectors[i], joined, vectors[i + group]) for i in firsts]
    half = group // 2
    low = [lane // group * group + lane % group // 2 + lane % 2 * lanes for lane in range(lanes)]
    high = [lane + half for lane in low]
    for _ in range(group.bit_length() - 1):  # so many perfect shuffles make a transpose
        vectors = [
            f.shuffle(vectors[i], picks, vectors[i + half])
            for i in range(half)
            for picks in (low, high)
        ]
    return vectors


def _merged_axes(shape: Sequence[int], permutation: Sequence[int]) -> tuple[list[int], list[int]]:
    """The result's axes and their strides in the source, with neighbours joined where possible."""
    sizes: list[int] = []
    strides: list[int] = []
    for axis in permutation:
        size, stride = shape[axis], math.prod(shape[axis + 1 :])
        if size == 1:
            continue
        if strides and strides[-1] == size * stride:
            sizes[-1], strides[-1] = sizes[-1] * size, stride
        else:
            sizes.append(size)
            strides.append(stride)
    return sizes or [1], strides or [1]


def _block_sizes(size: int) -> list[int]:
    return [min(size, _BLOCK), size % _BLOCK or _BLOCK]


def _dot(coordinates: Sequence[Int], strides: Sequence[int]) -> Int:
    offset: Int = 0
    for coordinate, stride in zip(coordinates, strides):
        offset = coordinate * stride + offset
    return offset
