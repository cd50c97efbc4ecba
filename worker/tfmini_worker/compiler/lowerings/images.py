"""What the lowerings of convolutions and pools share: the layout and the geometry of images."""

from __future__ import annotations

from collections.abc import Sequence

from tfmini_core import windows
from tfmini_core.ir import Node
from tfmini_worker.compiler.native.window import Axis
from tfmini_worker.compiler.tensors import Tensor
from tfmini_worker.compiler.trace import Refusal

_LONGEST_SIDE = 1 << 17  # kernels hold a table entry for each position, which must be compiled


def channels_last(x: Tensor, node: Node) -> Tensor:
    return x.transposed(windows.to_channels_last(range(x.rank), node.attrs))


def as_formatted(x: Tensor, node: Node) -> Tensor:
    """A view, so a chain of channels-first ops computes channels-last without copies."""
    return x.transposed(windows.from_channels_last(range(x.rank), node.attrs))


def image_axes(shape: Sequence[int], window: Sequence[int], node: Node) -> tuple[Axis, Axis]:
    """The rows and the columns of channels-last images of `shape`."""
    if 0 in shape:
        raise Refusal("the images are empty")
    if max(shape[1:-1]) > _LONGEST_SIDE:
        raise Refusal("a side of the images is too long")
    rows, columns = (
        Axis(each.size, each.outputs, each.window, each.stride, each.dilation, each.before)
        for each in windows.axes(shape[1:-1], window, node.attrs)
    )
    return rows, columns
