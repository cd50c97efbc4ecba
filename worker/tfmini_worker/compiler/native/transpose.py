"""Permutes the axes of an array, in blocks that are transposed in registers."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from tfmini_worker.compiler.native.builder import Builder
from tfmini_worker.compiler.native.folding import equal, provided
from tfmini_worker.compiler.native.splitting import should_parallelize, specialize, unravel
from tfmini_worker.compiler.native.types import U8
from tfmini_worker.compiler.native.values import Int, Value, ceil_div, choose, product

_BLOCK = 32  # a block's rows and columns, so that it stays in the cache even at awkward strides
_CONFLICTING_BYTES = 1024  # rows a multiple of this apart share a few cache sets
_GROUP_BYTES = 16  # shuffles are cheap within this much of a vector


def emit_transpose(
    f: Builder, shape: Sequence[Int], permutation: Sequence[int], source: Value, result: Value
) -> None:
    """`result = np.transpose(source, permutation)`, for a `source` of `shape`."""
    if 0 in shape:
        return
    if source.type.element.kind == "bool":
        source, result = f.cast(source, U8.pointer), f.cast(result, U8.pointer)
    sizes, strides = _merged_axes(shape, permutation)
    shared = should_parallelize(product(shape))
    if strides[-1] == 1:
        with f.parallel(choose(sizes[-1] > 0, product(sizes[:-1]), 0), shared) as row:
            offset = _dot(unravel(row, sizes[:-1]), strides)
            f.copy(result + row * sizes[-1], source + offset, sizes[-1])
        return
    inner = strides.index(1)
    result_strides = [product(sizes[axis + 1 :]) for axis in range(len(sizes))]
    blocks = [_BLOCK if axis in (inner, len(sizes) - 1) else 1 for axis in range(len(sizes))]
    grid = [ceil_div(size, block) for size, block in zip(sizes, blocks)]
    with f.parallel(product(grid), shared) as task:
        corner = [index * block for index, block in zip(unravel(task, grid), blocks)]
        block_source = source + _dot(corner, strides)
        block_result = result + _dot(corner, result_strides)
        for rows in _each_extent(f, sizes[-1], corner[-1]):
            for columns in _each_extent(f, sizes[inner], corner[inner]):
                _transpose_block(
                    f, block_source, strides[-1], block_result, result_strides[inner], rows, columns
                )


def _each_extent(f: Builder, size: Int, start: Int) -> Iterable[Int]:
    """How far the block at `start` reaches along an axis, as a constant if its `size` is one."""
    extent = f.min(size - start, _BLOCK)
    if isinstance(size, Value):
        return [extent]
    return specialize(f, extent, [min(size, _BLOCK), size % _BLOCK or _BLOCK])


def _transpose_block(
    f: Builder,
    source: Value,
    source_stride: Int,
    result: Value,
    result_stride: Int,
    rows: Int,
    columns: Int,
) -> None:
    element = source.type.element
    # The result's rows would evict each other half written, so each is written in one go.
    is_staged = equal(result_stride * element.size % _CONFLICTING_BYTES, 0)
    staged = result if is_staged is False else f.scratch(element, _BLOCK * _BLOCK)
    target, stride = choose(is_staged, staged, result), choose(is_staged, _BLOCK, result_stride)
    transpose_matrix(f, source, source_stride, target, stride, rows, columns)
    for _ in provided(f, is_staged):
        with f.loop(0, columns) as column:
            f.copy(result + column * result_stride, staged + column * _BLOCK, rows)


def transpose_matrix(
    f: Builder,
    source: Value,
    source_stride: Int,
    result: Value,
    result_stride: Int,
    rows: Int,
    columns: Int,
) -> None:
    """`result[column, row] = source[row, column]`, on one thread."""
    element = source.type.element
    group = min(_GROUP_BYTES // element.size, 8)
    lanes = min(f.target.lanes(element), max(group, 8))
    for row, height in f.chunks(rows, lanes):
        # Rows past a run-time height repeat the last one, and are not stored.
        count = height if isinstance(height, int) else lanes
        starts = [source + (row + f.min(i, height - 1)) * source_stride for i in range(count)]
        for column, width in f.chunks(columns, group):
            target = result + (column * result_stride + row)
            if isinstance(width, int):
                corners = [start + column for start in starts]
                vectors = _load_columns(f, corners, width, group, lanes)
                for index, vector in enumerate(vectors[:width]):
                    f.store(vector, target + index * result_stride, height)
            else:
                with f.loop(0, width) as j, f.loop(0, height) as i:
                    number = f.load(starts[0] + (i * source_stride + column + j))
                    f.store(number, target + (j * result_stride + i))


def _load_columns(
    f: Builder, rows: Sequence[Value], columns: int, group: int, lanes: int
) -> list[Value]:
    """The columns of a block of at most `lanes` rows and `group` columns, a vector each."""
    vectors = [f.load(row, group, columns) for row in rows]
    vectors += [f.const(vectors[0].type, 0)] * (lanes - len(rows))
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


def _merged_axes(shape: Sequence[Int], permutation: Sequence[int]) -> tuple[list[Int], list[Int]]:
    """The result's axes and their strides in the source, with neighbours joined where possible."""
    kept = [axis for axis, size in enumerate(shape) if size != 1]
    sizes: list[Int] = []
    strides: list[Int] = []
    previous = None
    for axis in (axis for axis in permutation if axis in kept):
        size, stride = shape[axis], product(shape[axis + 1 :])
        if previous == kept.index(axis) - 1:
            sizes[-1], strides[-1] = sizes[-1] * size, stride
        else:
            sizes.append(size)
            strides.append(stride)
        previous = kept.index(axis)
    return sizes or [1], strides or [1]


def _dot(coordinates: Sequence[Int], strides: Sequence[Int]) -> Int:
    offset: Int = 0
    for coordinate, stride in zip(coordinates, strides):
        offset = coordinate * stride + offset
    return offset
