"""Values that are made of several tensors, such as a SparseTensor or an IndexedSlices."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

if TYPE_CHECKING:
    from tfmini.framework.tensor import Tensor


class Composite:
    """TensorFlow's CompositeTensor: sessions, control flow and datasets handle its components."""

    def components(self) -> list[Tensor]:
        raise NotImplementedError

    def with_components(self, tensors: Sequence[Tensor]) -> Self:
        """A value like this one, of other tensors."""
        raise NotImplementedError

    def fetched(self, values: Sequence[Any]) -> Any:
        """What `Session.run` returns, given the components' values."""
        raise NotImplementedError

    def fed(self, value: Any) -> Sequence[Any]:
        """The components' values, given what a feed_dict holds for this key."""
        return list(value)[: len(self.components())]
