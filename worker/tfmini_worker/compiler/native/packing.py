"""Copies a matrix into panels, so that a tile reads its B as one sequential stream.

Packed, the matrix is `[panel][row][column in panel]`. The last panel is padded to whole vectors
with unspecified numbers, which only reach lanes that are thrown away.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from tfmini_worker.compiler.native.builder import Builder
from tfmini_worker.compiler.native.microkernel import Panels
from tfmini_worker.compiler.native.outlining import as_dynamic, outlined
from tfmini_worker.compiler.native.splitting import specialize
from tfmini_worker.compiler.native.transpose import transpose_matrix
from tfmini_worker.compiler.native.values import Int, Value

_ROWS_AT_ONCE = 8  # few enough streams for the prefetcher, and long enough runs of stores


@dataclass(frozen=True)
class Packing:
    """A matrix, and the panels that it is cut into."""

    panels: Panels
    stride: Int  # between the rows of the matrix, or its columns if it is `transposed`
    transposed: bool

    def emit(
        self,
        f: Builder,
        matrix: Value,
        packed: Value,
        panel_stride: Int,
        rows: Int,
        first: Int,
        end: Int,
    ) -> None:
        """Packs panels `first` to `end`, of which the first lands at `packed`.

        `matrix` points to column 0 of the first row to pack.
        """
        numbers = (as_dynamic(f, number) for number in (panel_stride, rows, first, end))
        _pack(f, self, matrix, packed, *numbers)


@outlined
def _pack(
    f: Builder,
    packing: Packing,
    matrix: Value,
    packed: Value,
    panel_stride: Value,
    rows: Value,
    first: Value,
    end: Value,
) -> None:
    panels, stride, lanes = packing.panels, packing.stride, f.target.lanes(matrix.type.element)
    if packing.transposed:
        with f.loop(first, end) as panel:
            source = matrix + panel * (panels.width * stride)
            result = packed + (panel - first) * panel_stride
            for width in _each_width(f, panels, panel):
                transpose_matrix(f, source, stride, result, panels.width, width, rows)
        return
    with f.loop(0, rows, _ROWS_AT_ONCE) as top, f.loop(first, end) as panel:
        source, result = matrix + panel * panels.width, packed + (panel - first) * panel_stride
        for width in _each_width(f, panels, panel):
            with f.loop(top, f.min(top + _ROWS_AT_ONCE, rows)) as row:
                for start in range(0, width if isinstance(width, int) else panels.width, lanes):
                    vector = f.load(source + row * stride + start, lanes, width - start)
                    f.store(vector, result + row * panels.width + start)


def _each_width(f: Builder, panels: Panels, panel: Value) -> Iterator[Int]:
    """Emits its block for a full panel, and for the last one, whose width may be a Value."""
    width = panels.width_of(f, panel)
    if isinstance(panels.columns, int):
        yield from specialize(f, width, panels.widths)
        return
    with f.when(width.eq(panels.width)):
        yield panels.width
    with f.when(width < panels.width):
        yield width
