"""Loops for kernels that visit a window for each pixel, with their vectors along the channels."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from tfmini_worker.compiler.native.builder import Builder
from tfmini_worker.compiler.native.splitting import tasks_for, unravel
from tfmini_worker.compiler.native.values import Int
from tfmini_worker.compiler.native.window import Walk

_VECTORS_AT_ONCE = 4  # independent sums, which also share the loops' own cost
_MOST_UNROLLED = 3


class Lanes(NamedTuple):
    """The channels that one vector holds."""

    first: Int
    used: int


@dataclass(frozen=True)
class Pixel:
    """One pixel of a result, at run time."""

    index: Int  # among all pixels of all images
    image: Int
    rows: Walk
    columns: Walk
    down: tuple[Int, Int, Int]
    across: tuple[Int, Int, Int]

    @property
    def tap_count(self) -> Int:
        return self.down[2] * self.across[2]

    @property
    def first_tap(self) -> Int:
        return self.down[1] * self.columns.window + self.across[1]

    def taps(self, f: Builder) -> Iterator[tuple[Int, Int]]:
        """`for source, tap in pixel.taps(f):` visits the source's pixels, row by row."""
        (top, tap_y, height), (left, tap_x, width) = self.down, self.across
        rows, columns = self.rows, self.columns
        corner = (self.image * rows.source_size + top) * columns.source_size + left
        first_tap = tap_y * columns.window + tap_x
        for i in _repeat(f, height):
            source = corner + i * (rows.source_step * columns.source_size)
            tap = first_tap + i * (rows.tap_step * columns.window)
            for j in _repeat(f, width):
                yield source + j * columns.source_step, tap + j * columns.tap_step


@contextmanager
def each_pixel(f: Builder, batch: int, rows: Walk, columns: Walk, channels: int) -> Iterator[Pixel]:
    """A parallel loop over the pixels of the result."""
    elements = batch * len(rows) * len(columns) * channels
    with f.parallel(batch * len(rows), tasks_for(elements) > 1) as line:
        image, y = unravel(line, (batch, len(rows)))
        down = rows.at(f, y)
        with f.loop(0, len(columns)) as x:
            yield Pixel(line * len(columns) + x, image, rows, columns, down, columns.at(f, x))


def channel_blocks(f: Builder, channels: int, lanes: int) -> Iterator[list[Lanes]]:
    """`for block in channel_blocks(...):` covers the channels, a few vectors at a time."""
    for start, count in f.chunks(channels, _VECTORS_AT_ONCE * lanes):
        assert isinstance(count, int)
        yield [Lanes(start + skip, min(count - skip, lanes)) for skip in range(0, count, lanes)]


def _repeat(f: Builder, count: Int) -> Iterator[Int]:
    if isinstance(count, int) and count <= _MOST_UNROLLED:
        yield from range(count)
    else:
        with f.loop(0, count) as index:
            yield index
