"""What the lowerings of convolutions and pools share: the layout and the geometry of images."""

from __future__ import annotations

from collections.abc import Sequence

from tfmini_core.graph.ir import Node
from tfmini_core.ops import windows
from tfmini_worker.compiler.ir import primitives as p
from tfmini_worker.compiler.ir.program import IrTensor
from tfmini_worker.compiler.ir.sizes import Size, Sizes, maximum
from tfmini_worker.compiler.tracing.scopes import Unsupported
from tfmini_worker.compiler.tracing.trace import Tracer


def channels_last(t: Tracer, x: IrTensor, node: Node) -> IrTensor:
    return t.transpose(x, windows.to_channels_last(range(x.rank), node.attrs))


def as_formatted(t: Tracer, x: IrTensor, node: Node) -> IrTensor:
    return t.transpose(x, windows.from_channels_last(range(x.rank), node.attrs))


def sliding(t: Tracer, shape: Sizes, taps: Sequence[int], node: Node) -> tuple[p.Window, p.Window]:
    """The windows along the rows and the columns of channels-last images of `shape`."""
    strides, dilations = (windows.spatial(node.attrs, name) for name in ("strides", "dilations"))
    found = []
    for axis, (before, after) in enumerate(windows.explicit_padding(node.attrs)):
        size, stride, span = shape[axis + 1], strides[axis], (taps[axis] - 1) * dilations[axis] + 1
        padding: Size = before
        outputs = (before + size + after - span) // stride + 1
        if node.attrs["padding"] == "SAME":
            outputs = (size + stride - 1) // stride
            padding = maximum((outputs - 1) * stride + span - size, 0) // 2
        if size == 0:
            raise Unsupported("the images are empty")
        t.assume_at_least(size, 1)
        t.assume_at_least(outputs, 1)
        found.append(p.Window(size, outputs, taps[axis], stride, dilations[axis], padding))
    rows, columns = found
    return rows, columns
