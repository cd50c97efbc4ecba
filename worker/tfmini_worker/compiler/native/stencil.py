"""Loops for kernels that visit a window for each pixel, with their vectors along the channels."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from tfmini_worker.compiler.native.builder import Builder
from tfmini_worker.compiler.native.splitting import should_parallelize, unravel
from tfmini_worker.compiler.native.values import Int
from tfmini_worker.compiler.native.window import Reach, Sweep

_VECTORS_AT_ONCE = 4  # independent sums, which also share the loops' own cost
_MAX_UNROLLED = 3


class ChannelRange(NamedTuple):
    """The channels that one vector holds."""

    first: Int
    used: int


class Tap(NamedTuple):
    """One place of a pixel's window."""

    number: Int  # among the taps of the window
    source: Int  # among all pixels of the source
    row: Int  # of that pixel in its image
    column: Int


@dataclass(frozen=True)
class Pixel:
    """One pixel of a result, at run time."""

    sweep: Sweep
    index: Int  # among all pixels of all images
    image: Int
    down: Reach
    across: Reach

    @property
    def tap_count(self) -> Int:
        return self.down.taps * self.across.taps

    @property
    def first_tap(self) -> Int:
        return self.down.tap * self.sweep.columns.window + self.across.tap

    def taps(self, f: Builder) -> Iterator[Tap]:
        """`for tap in pixel.taps(f):` visits the source's pixels, row by row."""
        rows, columns = self.sweep.rows, self.sweep.columns
        top, left, first_tap = self.down.source, self.across.source, self.first_tap
        corner = (self.image * rows.source_size + top) * columns.source_size + left
        for i in _repeat(f, self.down.taps):
            down = i * rows.source_step
            source = corner + down * columns.source_size
            tap = first_tap + i * (rows.tap_step * columns.window)
            for j in _repeat(f, self.across.taps):
                across = j * columns.source_step
                yield Tap(tap + j * columns.tap_step, source + across, top + down, left + across)


@contextmanager
def each_pixel(f: Builder, sweep: Sweep, channels: int) -> Iterator[Pixel]:
    """A parallel loop over the pixels of the result."""
    batch, rows, columns = sweep.batch, sweep.rows, sweep.columns
    with f.parallel(batch * rows.positions, should_parallelize(sweep.pixels * channels)) as line:
        image, y = unravel(line, (batch, rows.positions))
        down = rows.at(y)
        with columns.each_run(f) as (start, length):
            source, tap, taps = columns.at(start)
            first = line * columns.positions + start
            with f.loop(0, length) as i:
                across = Reach(source + i * columns.advance, tap, taps)
                yield Pixel(sweep, first + i * columns.period, image, down, across)


def channel_blocks(f: Builder, channels: int, lanes: int) -> Iterator[list[ChannelRange]]:
    """`for block in channel_blocks(...):` covers the channels, a few vectors at a time."""
    for start, count in f.chunks(channels, _VECTORS_AT_ONCE * lanes):
        assert isinstance(count, int)
        yield [
            ChannelRange(start + skip, min(count - skip, lanes)) for skip in range(0, count, lanes)
        ]


def _repeat(f: Builder, count: Int) -> Iterator[Int]:
    if isinstance(count, int) and count <= _MAX_UNROLLED:
        yield from range(count)
    else:
        with f.loop(0, count) as index:
            yield index
