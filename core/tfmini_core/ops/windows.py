"""Where a sliding window falls: the geometry that convolutions and pools share.

Shape rules, kernels and the compiler all read an op's `strides`, `dilations`, `padding`,
`explicit_paddings` and `data_format` through this module. Shapes here are channels-last.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

T = TypeVar("T")


def is_channels_first(attrs: Mapping[str, Any]) -> bool:
    return bool(attrs["data_format"].startswith("NC"))


def to_channels_last(items: Sequence[T], attrs: Mapping[str, Any]) -> tuple[T, ...]:
    """One item for each axis in the op's format, reordered as batch, space, channels."""
    return (items[0], *items[2:], items[1]) if is_channels_first(attrs) else tuple(items)


def from_channels_last(items: Sequence[T], attrs: Mapping[str, Any]) -> tuple[T, ...]:
    return (items[0], items[-1], *items[1:-1]) if is_channels_first(attrs) else tuple(items)


def spatial(attrs: Mapping[str, Any], name: str) -> tuple[int, ...]:
    """The entries of `strides`, `dilations` or `ksize` for the spatial axes."""
    rank = len(attrs["data_format"])
    values = attrs.get(name, (1,) * rank)
    if len(values) != rank or min(values) < 1:
        raise ValueError(f"{name} must be {rank} positive integers, but is {list(values)}")
    batch, *space, channels = to_channels_last(values, attrs)
    if (batch, channels) != (1, 1):
        raise ValueError(f"{name} must be 1 for the batch and the channels, but is {list(values)}")
    return tuple(space)


def explicit_padding(attrs: Mapping[str, Any]) -> tuple[tuple[int, int], ...]:
    """The amounts before and after each spatial axis, which are 0 unless padding is EXPLICIT."""
    rank = len(attrs["data_format"])
    if attrs["padding"] != "EXPLICIT":
        return ((0, 0),) * (rank - 2)
    flat = attrs["explicit_paddings"]
    if len(flat) != 2 * rank or min(flat) < 0:
        raise ValueError(f"padding must be {rank} pairs of sizes, but is {list(flat)}")
    batch, *space, channels = to_channels_last(list(zip(flat[::2], flat[1::2])), attrs)
    if any(batch + channels):
        raise ValueError(f"padding must be 0 for the batch and the channels, but is {list(flat)}")
    return tuple(space)


@dataclass(frozen=True)
class Axis:
    """Output `o`, with tap `k` of the window, reads input `o * stride + k * dilation - before`."""

    size: int
    window: int
    stride: int
    dilation: int
    before: int
    after: int

    @property
    def outputs(self) -> int:
        span = (self.window - 1) * self.dilation + 1
        return (self.before + self.size + self.after - span) // self.stride + 1

    @property
    def used_taps(self) -> range:
        """Outside these, a tap reads only padding."""
        first = (self.before - (self.outputs - 1) * self.stride) // self.dilation
        return range(
            max(first, 0), min((self.before + self.size) // self.dilation + 1, self.window)
        )

    def tap(self, k: int) -> tuple[slice, slice]:
        """The outputs for which tap `k` is not in the padding, and the inputs that they read."""
        offset = k * self.dilation - self.before
        first = max(0, -(offset // self.stride))
        count = max(0, min(self.outputs, (self.size - 1 - offset) // self.stride + 1) - first)
        start = first * self.stride + offset
        return slice(first, first + count), slice(start, start + count * self.stride, self.stride)


def axis(index: int, size: int, window: int, attrs: Mapping[str, Any]) -> Axis:
    """The geometry of the spatial axis with this index."""
    stride, dilation = spatial(attrs, "strides")[index], spatial(attrs, "dilations")[index]
    span = (window - 1) * dilation + 1
    before, after = explicit_padding(attrs)[index]
    if attrs["padding"] == "SAME":
        total = max(0, (-(-size // stride) - 1) * stride + span - size)
        before, after = total // 2, total - total // 2
    elif span > before + size + after:
        raise ValueError(
            f"a window that spans {span} does not fit in spatial axis {index}, of size {size}; "
            "use padding='SAME', or a smaller window"
        )
    return Axis(size, window, stride, dilation, before, after)


def axes(sizes: Sequence[int], window: Sequence[int], attrs: Mapping[str, Any]) -> list[Axis]:
    return [axis(index, *pair, attrs) for index, pair in enumerate(zip(sizes, window))]


def output_sizes(
    sizes: Sequence[int | None], window: Sequence[int | None], attrs: Mapping[str, Any]
) -> list[int | None]:
    """The spatial shape of the result, as far as it is known."""
    for name in ("strides", "dilations"):  # checked even when no size is known
        spatial(attrs, name)
    explicit_padding(attrs)
    if attrs["padding"] == "SAME":
        window = [1] * len(window)  # it does not matter, so it need not be known
    return [
        None if size is None or taps is None else axis(index, size, taps, attrs).outputs
        for index, (size, taps) in enumerate(zip(sizes, window))
    ]
