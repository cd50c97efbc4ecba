"""Reading the arguments that the ops of `tf.nn` have in common."""

import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

from tfmini.framework.build import TensorLike, convert_to_tensor, is_tensor
from tfmini.framework.tensor import Tensor
from tfmini.ops.dense import array
from tfmini_core import shapes

T = TypeVar("T")

# One number for every spatial axis, one for each, or one for each axis of the whole tensor.
PerAxis: TypeAlias = int | Sequence[int] | None
# "SAME", "VALID", or the amounts before and after each axis of the whole tensor.
Padding: TypeAlias = str | Sequence[Sequence[int]] | None

_SPATIAL_LETTERS = {1: "W", 2: "HW", 3: "DHW"}


def spatial_rank(*values: TensorLike) -> int:
    """The number of spatial axes, from the first image or filter whose rank is known."""
    for value in values:
        rank = (value if is_tensor(value) else convert_to_tensor(value)).shape.rank
        if rank is None:
            continue
        if rank - 2 not in _SPATIAL_LETTERS:
            raise ValueError(f"the input must have rank 3, 4 or 5, but has rank {rank}")
        return int(rank) - 2
    raise ValueError("the rank of the input must be known; give it with set_shape")


@dataclass(frozen=True)
class DataLayout:
    """How the caller's images are laid out, and the way to and from the layout of the ops.

    The ops get channels last, which is all that TensorFlow runs on a CPU, and a sequence as an
    image of one row.
    """

    rank: int  # of space alone
    channels_first: bool

    @staticmethod
    def of(rank: int, data_format: str | None) -> "DataLayout":
        letters = _SPATIAL_LETTERS[rank]
        formats = [f"N{letters}C", f"NC{letters}", *(["NHWC", "NCHW"] if rank == 1 else [])]
        if data_format is not None and data_format not in formats:
            raise ValueError(f"data_format must be one of {formats}, but is {data_format!r}")
        return DataLayout(rank, data_format is not None and data_format.startswith("NC"))

    @property
    def data_format(self) -> str:
        letters = _SPATIAL_LETTERS[self.rank]
        return f"NC{letters}" if self.channels_first else f"N{letters}C"

    def for_op(self, items: Sequence[T], filler: T) -> list[T]:
        """Reorders one item for each axis. `filler` is the item of a sequence's one row."""
        batch, *rest = items
        rest = [*rest[1:], rest[0]] if self.channels_first else rest
        return [batch, filler, *rest] if self.rank == 1 else [batch, *rest]

    def enter(self, image: TensorLike) -> Tensor:
        x = convert_to_tensor(image, name="input")
        shapes.with_rank(x.static_shape, self.rank + 2, f"the shape of '{x.name}'")
        if self.channels_first:
            x = array.transpose(x, [0, *range(2, self.rank + 2), 1])
        return array.expand_dims(x, 1) if self.rank == 1 else x

    def leave(self, y: Tensor) -> Tensor:
        if self.rank == 1:
            y = array.squeeze(y, [1])
        if self.channels_first:
            y = array.transpose(y, [0, self.rank + 1, *range(1, self.rank + 1)])
        return y

    def per_axis(self, value: PerAxis, what: str) -> list[int]:
        """Strides, dilations or a window's sizes, as the op wants them."""
        given: Any = 1 if value is None else value
        items: list[Any] = [given] if isinstance(given, numbers.Integral) else list(given)
        if len(items) == 1:
            items *= self.rank
        if len(items) == self.rank:
            items = [1, 1, *items] if self.channels_first else [1, *items, 1]
        elif len(items) != self.rank + 2:
            raise ValueError(
                f"{what} must have 1, {self.rank} or {self.rank + 2} entries, but is {value}"
            )
        return self.for_op(items, 1)

    def padding(self, padding: Padding) -> dict[str, Any]:
        """The op's attributes for this padding."""
        if padding is None:
            raise ValueError("padding must be 'SAME' or 'VALID', but was not given")
        if isinstance(padding, str | bytes):
            return {"padding": padding}
        pairs = list(padding)
        if len(pairs) != self.rank + 2 or any(len(pair) != 2 for pair in pairs):
            raise ValueError(f"padding must be {self.rank + 2} pairs of sizes, but is {padding}")
        flat = [size for pair in self.for_op(pairs, (0, 0)) for size in pair]
        return {"padding": "EXPLICIT", "explicit_paddings": flat}
