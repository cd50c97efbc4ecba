"""Copies a matrix into panels, so that a tile reads its B as one sequential stream.

Packed, the matrix is `[panel][row][column in panel]`. The last panel is padded to whole vectors
with unspecified numbers, which only reach lanes that are thrown away.
"""

from __future__ import annotations

import functools

from tfmini_worker.compiler.native.builder import Builder
from tfmini_worker.compiler.native.emitter import Kernel
from tfmini_worker.compiler.native.microkernel import Panels
from tfmini_worker.compiler.native.splitting import specialize
from tfmini_worker.compiler.native.target import Target
from tfmini_worker.compiler.native.transpose import transpose_matrix
from tfmini_worker.compiler.native.types import I64, Type

_ROWS_AT_ONCE = 8  # few enough streams for the prefetcher, and long enough runs of stores


@functools.lru_cache(maxsize=256)
def pack_kernel(
    target: Target, element: Type, panels: Panels, stride: int, transposed: bool
) -> Kernel:
    """`kernel(matrix, packed, panel_stride, rows, first_panel, end_panel)`.

    `matrix` points to column 0 of the first row to pack; `first_panel` lands at `packed`.
    `stride` separates the rows of the matrix, or its columns if it is `transposed`.
    """
    f = Builder([element.pointer] * 2 + [I64] * 4, target=target)
    matrix, packed, panel_stride, rows, first, end = f.arguments
    lanes = target.lanes(element)
    if transposed:
        with f.loop(first, end) as panel:
            source = matrix + panel * (panels.width * stride)
            result = packed + (panel - first) * panel_stride
            for width in specialize(f, panels.width_of(f, panel), panels.widths):
                transpose_matrix(f, source, stride, result, panels.width, width, rows)
        return f.finish()
    with f.loop(0, rows, _ROWS_AT_ONCE) as top, f.loop(first, end) as panel:
        source, result = matrix + panel * panels.width, packed + (panel - first) * panel_stride
        for width in specialize(f, panels.width_of(f, panel), panels.widths):
            with f.loop(top, f.min(top + _ROWS_AT_ONCE, rows)) as row:
                for start in range(0, width, lanes):
                    vector = f.load(source + row * stride + start, lanes, width - start)
                    f.store(vector, result + row * panels.width + start)
    return f.finish()
