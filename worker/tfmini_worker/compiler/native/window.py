"""The geometry of a window that slides over NHWC images.

Padding is never materialized here: each position lists only the taps that land inside the image.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tfmini_worker.compiler.native.builder import Builder
from tfmini_worker.compiler.native.types import I32, I64
from tfmini_worker.compiler.native.values import Int, ceil_div


class Reach(NamedTuple):
    """What one position of a result reads: `taps` places, from `source` and `tap` onwards."""

    source: int
    tap: int
    taps: int


@dataclass(frozen=True)
class Walk:
    """How the positions along one axis of a result read one axis of a source."""

    reaches: tuple[Reach, ...]
    source_size: int
    window: int
    source_step: int  # from one tap that a position uses to its next
    tap_step: int
    period: int  # away from the edges, positions so far apart use the same taps...
    advance: int  # ...on sources so far apart

    def __len__(self) -> int:
        return len(self.reaches)

    def at(self, f: Builder, position: Int) -> tuple[Int, Int, Int]:
        """The `Reach` of a run-time position."""
        source, tap, taps = look_up(f, self.reaches, position)
        return source, tap, taps


@dataclass(frozen=True)
class Axis:
    """Tap `t` of output `o` reads input `o * stride + t * dilation - padding`."""

    inputs: int
    outputs: int
    window: int
    stride: int = 1
    dilation: int = 1
    padding: int = 0  # before the first input; what lies after the last follows from `outputs`

    @property
    def is_identity(self) -> bool:
        return (self.window, self.stride, self.padding, self.outputs) == (1, 1, 0, self.inputs)

    def forward(self) -> Walk:
        """From each output to its inputs."""
        reaches = []
        for output in range(self.outputs):
            origin = output * self.stride - self.padding
            first = max(ceil_div(-origin, self.dilation), 0)
            taps = min(ceil_div(self.inputs - origin, self.dilation), self.window) - first
            reaches.append(
                Reach(origin + first * self.dilation, first, taps) if taps > 0 else _NONE
            )
        return Walk(tuple(reaches), self.inputs, self.window, self.dilation, 1, 1, self.stride)

    def backward(self) -> Walk:
        """From each input to the outputs that read it."""
        reaches = [_NONE] * self.inputs
        for tap in reversed(range(self.window)):
            for output in self.outputs_inside(tap):
                position = output * self.stride + tap * self.dilation - self.padding
                source, first, taps = reaches[position]
                reaches[position] = (
                    Reach(source, first, taps + 1) if taps else Reach(output, tap, 1)
                )
        common = math.gcd(self.stride, self.dilation)
        steps = (self.dilation // common, -self.stride // common)
        return Walk(tuple(reaches), self.outputs, self.window, *steps, self.stride, 1)

    def mirrored(self) -> Axis | None:
        """The axis that pairs the same places from the outputs' side, with the taps reversed."""
        padding = (self.window - 1) * self.dilation - self.padding
        if self.stride > 1 or padding < 0:
            return None
        return Axis(self.outputs, self.inputs, self.window, 1, self.dilation, padding)

    def outputs_inside(self, tap: int) -> range:
        """The outputs for which `tap` is not padding."""
        shift = self.padding - tap * self.dilation
        first = max(ceil_div(shift, self.stride), 0)
        return range(
            first, max(first, min(ceil_div(self.inputs + shift, self.stride), self.outputs))
        )


_NONE = Reach(0, 0, 0)


def look_up(f: Builder, records: Sequence[Sequence[int]], index: Int) -> list[Int]:
    """`records[index]` at run time. Fields that are constant or evenly spaced need no table."""
    if isinstance(index, int):
        return list(records[index])
    fields: list[Int] = []
    for column in zip(*records):
        step = column[1] - column[0] if len(column) > 1 else 0
        if all(value == column[0] + i * step for i, value in enumerate(column)):
            fields.append(index * step + column[0] if step else column[0])
        else:
            fields.append(f.cast(f.load(f.table(I32, column) + index), I64))
    return fields
