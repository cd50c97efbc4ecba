"""How a region's arguments become tensors, and its result tensors become arrays again."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from tfmini_core.dtypes import Array
from tfmini_worker.compiler.lowering import NATIVE_TYPES
from tfmini_worker.compiler.signatures import Signature
from tfmini_worker.compiler.tensors import Buffer, Home, Rows, Tensor, whole
from tfmini_worker.compiler.trace import Trace
from tfmini_worker.environment import DEAD

Finish: TypeAlias = Callable[[list[Any]], list[Any]]
Delivery: TypeAlias = Callable[[Sequence[Any], Sequence[Array]], Any]

_NUMPY_TYPES = frozenset(dtype.numpy for dtype in NATIVE_TYPES)


@dataclass(frozen=True)
class Opaque:
    """An argument that compiled code can only pass on, such as a string or a handle."""

    position: int


class Boundary:
    def __init__(self, t: Trace, args: Sequence[Any], signature: Signature) -> None:
        self._t = t
        self.inputs: dict[Buffer, int] = {}  # with each one's position among the arguments
        self.outputs: list[Tensor] = []
        # For each result, a function of the arguments and the outputs; None for just the outputs.
        self._deliveries: list[Delivery] = []
        self._is_plain = True
        # Arguments of equal length share their Rows, which the first of them gives.
        varying = [index for index, arg in enumerate(args) if signature.varies(index, arg)]
        self.counted = list({len(args[index]): index for index in reversed(varying)}.values())
        self.counts = Buffer(np.dtype(np.int64), len(self.counted), Home.INPUT)
        cells = whole(self.counts, (len(self.counted),))
        rows = {
            len(args[index]): Rows(cells.sliced(place), signature.capacity)
            for place, index in enumerate(self.counted)
        }
        self.values = [
            self._argument(i, arg, i in signature.keyed, rows[len(arg)] if i in varying else None)
            for i, arg in enumerate(args)
        ]

    @property
    def deliveries(self) -> list[Delivery] | None:
        return None if self._is_plain else self._deliveries

    def _argument(self, position: int, arg: Any, is_keyed: bool, rows: Rows | None) -> Any:
        if not isinstance(arg, np.ndarray) or arg.dtype not in _NUMPY_TYPES:
            return arg if arg is DEAD else Opaque(position)
        if is_keyed:
            return self._t.constant(arg.copy())
        buffer = Buffer(arg.dtype, arg.size, Home.INPUT)
        self.inputs[buffer] = position
        shape = (rows.most, *arg.shape[1:]) if rows else arg.shape
        return whole(buffer, shape, rows)

    def add_result(self, value: Any) -> bool:
        """Returns False for what cannot leave the region."""
        delivery = self._without_code(value)
        if delivery is not None:
            self._is_plain = False
        elif not isinstance(value, Tensor):
            return False
        elif value.rows is None:
            index = self._output(value)
            delivery = lambda args, outputs: outputs[index]  # noqa: E731
        else:
            self._is_plain = False
            index, count = self._output(value), self._output(value.rows.cell)
            delivery = lambda args, outputs: outputs[index][: outputs[count]]  # noqa: E731
        self._deliveries.append(delivery)
        return True

    def _without_code(self, value: Any) -> Delivery | None:
        if value is DEAD:
            return lambda args, outputs: DEAD
        if isinstance(value, Opaque):
            return lambda args, outputs: args[value.position]
        if isinstance(value, np.ndarray):  # a constant of a type that has no native form
            return lambda args, outputs: value
        if not isinstance(value, Tensor):
            return None
        if value.is_dense and (known := value.known) is not None:
            known.flags.writeable = False
            return lambda args, outputs: known
        position = self.inputs.get(value.buffer)
        if position is None:
            return None
        given: Tensor = self.values[position]
        if value == given:
            return lambda args, outputs: args[position]
        if not value.rows and value.access == given.access:
            return lambda args, outputs: args[position].reshape(value.shape)
        return None

    def _output(self, x: Tensor) -> int:
        if not (x.buffer.home is Home.ARENA and x.is_dense and x.size == x.buffer.size):
            x = self._t.copied(x)
        x.buffer.home = Home.OUTPUT
        self.outputs.append(x)
        return len(self.outputs) - 1
