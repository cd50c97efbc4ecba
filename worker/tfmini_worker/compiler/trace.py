"""What a lowering writes to: the list of steps of one region, in an order that would be right."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from tfmini_core.dtypes import Array
from tfmini_worker.compiler.native.target import Target
from tfmini_worker.compiler.native.transpose import emit_transpose
from tfmini_worker.compiler.steps import Call, Map, Out, Pointer, Step
from tfmini_worker.compiler.tensors import Buffer, Home, Rows, Tensor, whole
from tfmini_worker.environment import Environment
from tfmini_worker.lanes import Emitter, Lanes
from tfmini_worker.variable import Variable

Formula: TypeAlias = Callable[..., Any]

_MOST_ELEMENTS = 1 << 40  # far beyond any memory, and far below where an offset would overflow
_LEAST_TURNED = 256


class Refusal(Exception):
    """The lowering cannot do this case, so the node is left to its NumPy kernel."""


class Unknown(Exception):
    """The lowering needs the value of this input, which a later region can be specialised on."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor


@dataclass(eq=False)
class Slot:
    """A variable that the region uses."""

    variable: Variable
    storage: Tensor
    is_written: bool = False
    is_gathered: bool = False
    snapshot: Tensor | None = None  # its value since the last write


def same(e: Emitter, x: Lanes) -> Lanes:
    return x


class Trace:
    def __init__(self, target: Target, env: Environment) -> None:
        self.target, self.env = target, env
        self.steps: list[Step] = []
        self.node = ""  # the one being lowered
        self.covered: dict[str, None] = {}  # the nodes that have been lowered or folded
        self.slots: dict[Variable, Slot] = {}
        self.memo: dict[Hashable, Any] = {}  # for what nodes can share, such as packed weights
        self.snapshots: list[Step] = []
        # Each is called before every run, for an int64 array that the code reads.
        self.supplies: list[tuple[Buffer, Callable[[], Any]]] = []

    # Tensors.

    def constant(self, value: ArrayLike, dtype: DTypeLike | None = None) -> Tensor:
        array = np.asarray(value, dtype)
        flat = np.ascontiguousarray(array).reshape(-1)
        return whole(Buffer(array.dtype, array.size, Home.CONSTANT, flat), array.shape)

    def need(self, x: Tensor) -> Array:
        """The value of one of the node's inputs."""
        value = x.known
        if value is None:
            raise Unknown(x)
        return value

    def full(self, shape: Sequence[int], number: float, dtype: DTypeLike) -> Tensor:
        return self.constant(number, dtype).broadcast(shape)

    def empty(
        self,
        shape: Sequence[int],
        dtype: DTypeLike,
        rows: Rows | None = None,
        in_parts: bool = False,
    ) -> Tensor:
        """A dense tensor for steps to fill. With `in_parts`, no two may write the same element."""
        if min(shape, default=0) < 0 or math.prod(shape) > _MOST_ELEMENTS:
            raise Refusal(f"no tensor can have the shape {list(shape)}")
        return whole(Buffer(np.dtype(dtype), math.prod(shape), in_parts=in_parts), shape, rows)

    def workspace(self, size: int) -> Out:
        """An argument for `call`: so many bytes, on a cache line, for the length of that call."""
        return Out(self.empty((size,), np.uint8))

    def dense(self, x: Tensor) -> Tensor:
        if x.is_dense:
            return x
        # A variable's own storage changes, so its copies cannot be shared.
        if ("dense", x) not in self.memo or x.buffer.home is Home.VARIABLE:
            self.memo["dense", x] = self.copied(x)
        result: Tensor = self.memo["dense", x]
        return result

    def copied(self, x: Tensor) -> Tensor:
        """A dense tensor of its own, which later steps may change."""
        result = self.empty(x.shape, x.dtype, x.rows)
        if order := _turned_order(x):
            stored = x.transposed(order)
            back = tuple(order.index(axis) for axis in range(x.rank))
            self.call(emit_transpose, stored.shape, back, stored, Out(result))
        else:
            self.copy(result, x)
        return result

    def reshape(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        if x.rows and tuple(shape[:1]) != x.shape[:1]:
            raise Refusal("the number of rows is not known")
        result = x.reshaped(shape) or self.dense(x).reshaped(shape)
        assert result is not None
        return result

    # Steps.

    def map(
        self,
        formula: Formula,
        *inputs: Tensor,
        dtype: DTypeLike | None = None,
        can_fail: bool = False,
        **keywords: Hashable,
    ) -> Tensor:
        """`formula(emitter, *lanes, **keywords)` over inputs that broadcast.

        The result has the type of the first input, unless `dtype` says otherwise.
        """
        shape = inputs[0].shape
        if any(x.shape != shape for x in inputs):
            shape = np.broadcast_shapes(*(x.shape for x in inputs))
        rows = _common_rows(inputs, shape)
        views = [x.broadcast(shape) for x in inputs]
        # Along an axis where no input changes, one value is enough.
        repeats = [
            size > 1 and not (rows and axis == 0) and not any(x.strides[axis] for x in views)
            for axis, size in enumerate(shape)
        ]
        if any(repeats):
            index = [slice(1) if repeated else slice(None) for repeated in repeats]
            views = [x.sliced(*index) for x in views]
        result = self.empty(views[0].shape, inputs[0].dtype if dtype is None else dtype, rows)
        self.map_into([result], formula, *views, can_fail=can_fail, **keywords)
        return result.broadcast(shape)

    def map_into(
        self,
        outputs: Sequence[Tensor],
        formula: Formula,
        *inputs: Tensor,
        can_fail: bool = False,
        **keywords: Hashable,
    ) -> None:
        """`map` into given tensors, of one shape. For several, `formula` returns a tuple."""
        shape, size = outputs[0].shape, outputs[0].size
        if any(x.shape != shape for x in outputs):
            raise ValueError("the outputs of a map differ in shape")
        rows = _common_rows([*outputs, *inputs], shape)
        reads = [(self.dense(x) if _turned_order(x) else x).broadcast(shape) for x in inputs]
        if size:
            options = tuple(keywords.items())
            self._add(Map(self.node, formula, reads, list(outputs), can_fail, options, size, rows))

    def copy(self, destination: Tensor, source: Tensor) -> None:
        self.map_into([destination], same, source)

    def require(self, formula: Formula, *inputs: Tensor, **keywords: Hashable) -> None:
        """Unless `formula` holds everywhere, NumPy runs the region instead, and raises its error.

        No variable is changed before every requirement has been checked.
        """
        holds = self.map(formula, *inputs, dtype=bool, can_fail=False, **keywords)
        self.map(_required, holds, can_fail=True)

    def call(self, emit: Formula, *arguments: Hashable, can_fail: bool = False) -> None:
        """Adds a kernel whose code is `emit(builder, *arguments)`.

        A Tensor is made dense and becomes a pointer, as does an Out; Rows become their number.
        Anything else is passed as it is. Equal calls share code, so `emit` should be a plain
        function, and all that it depends on an argument.
        """
        reads: list[Tensor] = []
        writes: list[Tensor] = []
        passed: list[Hashable] = []
        columns = 0
        for argument in arguments:
            if isinstance(argument, Out):
                if not argument.tensor.is_dense or (argument.columns and writes):
                    raise ValueError("outputs must be dense, and one with an epilogue come first")
                columns = columns or argument.columns
                passed.append(Pointer(True, len(writes)))
                writes.append(argument.tensor)
            elif isinstance(argument, Tensor | Rows):
                is_count = isinstance(argument, Rows)
                passed.append(Pointer(False, len(reads), is_count))
                reads.append(argument.cell if isinstance(argument, Rows) else self.dense(argument))
            else:
                passed.append(argument)
        self._add(Call(self.node, emit, reads, writes, can_fail, tuple(passed), columns))

    def _add(self, step: Step) -> None:
        if isinstance(step, Map) and step.rows:
            step.reads.append(step.rows.cell)
        self.steps.append(step)

    # State.

    def read(self, slot: Slot) -> Tensor:
        """The variable's value now."""
        slot.snapshot = slot.snapshot or self.snapshot(slot.storage)
        return slot.snapshot

    def snapshot(self, storage: Tensor) -> Tensor:
        """A copy of memory that changes. It is dropped later, unless a write forces it."""
        copy = self.copied(storage)
        if storage.size:
            self.snapshots.append(self.steps[-1])
        return copy

    def update(self, slot: Slot) -> Tensor:
        """The variable's own storage, for the next steps to change in place."""
        slot.is_written, slot.snapshot = True, None
        return slot.storage

    def supplied(self, size: int, supply: Callable[[], Any]) -> Tensor:
        """An int64 vector that `supply` gives anew for each run."""
        buffer = Buffer(np.dtype(np.int64), size, Home.INPUT)
        self.supplies.append((buffer, supply))
        return whole(buffer, (size,))


def _required(e: Emitter, holds: Lanes) -> Lanes:
    e.require(holds)
    return holds


def _turned_order(x: Tensor) -> list[int] | None:
    """The order of axes that makes `x` dense, if it is a transpose, which is slow to read."""
    if x.rank < 2 or x.strides[-1] == 1 or x.rows or x.size < _LEAST_TURNED:
        return None
    order = sorted(range(x.rank), key=lambda axis: -x.strides[axis])
    return order if x.access.runs[0][1] > 1 and x.transposed(order).is_dense else None


def _common_rows(tensors: Sequence[Tensor], shape: Sequence[int]) -> Rows | None:
    rows = next((x.rows for x in tensors if x.rows), None)
    for x in tensors if rows else ():
        is_constant_down = x.rank < len(shape) or x.shape[0] == 1 or x.strides[0] == 0
        if not (x.rows is rows and x.rank == len(shape)) and (x.rows or not is_constant_down):
            raise Refusal("the operands may differ in their number of rows")
    return rows
