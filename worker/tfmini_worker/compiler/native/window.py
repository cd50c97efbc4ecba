"""The geometry of a window that slides over NHWC images.

Padding is never materialized here: each position uses only the taps that land inside the image.
Everything is a closed form, so it serves sizes and positions that are known only at run time.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from tfmini_worker.compiler.native.builder import Builder
from tfmini_worker.compiler.native.types import Type
from tfmini_worker.compiler.native.values import Int, Value, ceil_div, choose, greatest, least


class Reach(NamedTuple):
    """What one position of a result reads: `taps` places, from `source` and `tap` onwards."""

    source: Int
    tap: Int
    taps: Int


@dataclass(frozen=True)
class AxisWalk:
    """How the positions along one axis of a result read one axis of a source."""

    positions: Int
    source_size: Int
    window: int
    source_step: int  # from one tap that a position uses to its next
    tap_step: int
    period: int  # away from the edges, positions so far apart use the same taps...
    advance: int  # ...on sources so far apart
    unclipped: Callable[[Int], Reach]  # what a position would read if the source had no edges

    def at(self, position: Int) -> Reach:
        source, tap, taps = whole = self.unclipped(position)
        if self._stays_inside():
            return whole
        first, end = self._taps_inside(source, taps)
        return Reach(
            source + first * self.source_step, tap + first * self.tap_step, greatest(end - first, 0)
        )

    def run_length(self, position: Int) -> Int:
        """How many positions, from this one and `period` apart, use the same taps."""
        length = ceil_div(self.positions - position, self.period)
        if self._stays_inside():
            return length
        source, _, taps = self.unclipped(position)
        # The run ends when another tap enters the source at its start, or leaves it at its end.
        for tap, edge in zip(self._taps_inside(source, taps), (0, self.source_size)):
            gap = edge - (source + (tap - 1) * self.source_step)
            length = choose(tap > 0, least(length, ceil_div(gap, self.advance)), length)
        return length

    @contextmanager
    def each_run(self, f: Builder) -> Iterator[tuple[Value, Int]]:
        """Loops over the runs that cover all positions, giving the start and length of each."""
        position = f.variable(0)
        with f.forever() as leave:
            start = position.get()
            length = self.run_length(start)
            yield start, length
            # After the last of the positions that are `period` apart comes the next such series.
            following, phase = start + length * self.period, _remainder(start, self.period) + 1
            is_last = following >= self.positions
            leave.when(is_last & (phase >= least(self.period, self.positions)))
            position.set(f.select(is_last, phase, following))

    def interior(self) -> Int:
        """How many of the positions 0, `period`, 2 * `period`... lose no tap to an edge."""
        source, _, taps = self.unclipped(0)
        remaining = self.source_size - (source + (taps - 1) * self.source_step)
        end = least(_steps_in(remaining, self.advance), ceil_div(self.positions, self.period))
        return greatest(end - _steps_in(-source, self.advance), 0)

    def _taps_inside(self, source: Int, taps: Int) -> tuple[Int, Int]:
        end = least(_steps_in(self.source_size - source, self.source_step), taps)
        return _steps_in(-source, self.source_step), end

    def _stays_inside(self) -> bool:
        """Whether it is known already that no position loses a tap."""
        if not isinstance(self.positions, int):
            return False
        ends = (range(self.positions)[: self.period], range(self.positions)[-self.period :])
        for source, _, taps in (self.unclipped(position) for end in ends for position in end):
            if self._taps_inside(source, taps) != (0, taps):
                return False
        return True


@dataclass(frozen=True)
class WindowAxis:
    """Tap `t` of output `o` reads input `o * stride + t * dilation - padding`."""

    inputs: Int
    outputs: Int
    window: int
    stride: int = 1
    dilation: int = 1
    padding: Int = 0  # before the first input; what lies after the last follows from `outputs`

    @property
    def is_identity(self) -> bool:
        """For run-time sizes, this takes a constant padding and one `Value` for both sizes."""
        return (self.window, self.stride, self.padding, self.outputs) == (1, 1, 0, self.inputs)

    def forward(self) -> AxisWalk:
        """From each output to its inputs."""

        def unclipped(output: Int) -> Reach:
            return Reach(self.input_of(output, 0), 0, self.window)

        steps = (self.dilation, 1, 1, self.stride)
        return AxisWalk(self.outputs, self.inputs, self.window, *steps, unclipped)

    def backward(self) -> AxisWalk:
        """From each input to the outputs that read it, and so from its last tap to its first."""
        common = math.gcd(self.stride, self.dilation)
        output_step, tap_step = self.dilation // common, self.stride // common

        def unclipped(position: Int) -> Reach:
            # The taps solve `tap * dilation = place` modulo the stride.
            place = position + self.padding
            lowest = _remainder(place // common * pow(output_step, -1, tap_step), tap_step)
            taps: Int = self.window // tap_step
            if self.window % tap_step:
                taps = ceil_div(self.window - lowest, tap_step)
            tap = lowest + (taps - 1) * tap_step
            output = (place - tap * self.dilation) // self.stride
            return Reach(output, tap, choose(_remainder(place, common) > 0, 0, taps))

        steps = (output_step, -tap_step, self.stride, 1)
        return AxisWalk(self.inputs, self.outputs, self.window, *steps, unclipped)

    def mirrored(self) -> WindowAxis:
        """Of an axis of stride 1: the same pairs from the outputs' side, with the taps reversed.

        Its padding may be negative, which `backward` cannot take.
        """
        padding = (self.window - 1) * self.dilation - self.padding
        return WindowAxis(self.outputs, self.inputs, self.window, 1, self.dilation, padding)

    def input_of(self, output: Int, tap: Int) -> Int:
        return output * self.stride + tap * self.dilation - self.padding

    def outputs_inside(self, tap: Int) -> tuple[Int, Int]:
        """The start and the stop of the outputs for which `tap` is not padding."""
        shift = self.padding - tap * self.dilation
        stop = least(_steps_in(self.inputs + shift, self.stride), self.outputs)
        return _steps_in(shift, self.stride), stop


@dataclass(frozen=True)
class Sweep:
    """How the pixels of a batch of results read the pixels of a batch of sources."""

    batch: Int
    rows: AxisWalk
    columns: AxisWalk

    @property
    def pixels(self) -> Int:
        return self.batch * self.rows.positions * self.columns.positions

    @property
    def window(self) -> int:
        return self.rows.window * self.columns.window


@dataclass(frozen=True)
class Windows:
    """Windows over images `[batch, rows, columns, channels]`. Only the batch may be empty."""

    element: Type
    batch: Int
    rows: WindowAxis
    columns: WindowAxis

    @property
    def pixels(self) -> Int:
        """How many windows there are."""
        return self.batch * self.rows.outputs * self.columns.outputs

    @property
    def window(self) -> int:
        """How many taps a window has."""
        return self.rows.window * self.columns.window

    def forward(self) -> Sweep:
        return Sweep(self.batch, self.rows.forward(), self.columns.forward())

    def backward(self) -> Sweep:
        return Sweep(self.batch, self.rows.backward(), self.columns.backward())


def _steps_in(distance: Int, step: int) -> Int:
    """How many of 0, `step`, 2 * `step`... are less than `distance`."""
    return ceil_div(greatest(distance, 0), step)


def _remainder(number: Int, divisor: int) -> Int:
    """Of a number that is not negative; unlike `%`, it is a constant wherever it can be."""
    return 0 if divisor == 1 else number % divisor
