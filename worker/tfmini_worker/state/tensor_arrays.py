"""TensorArrays and stacks. A handle is the object itself, so it is freed with its last reader."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tfmini_core import shapes
from tfmini_core.dtypes import Array, DType
from tfmini_core.errors import InvalidArgumentError
from tfmini_core.shapes import Shape


@dataclass(eq=False)
class TensorArray:
    name: str
    dtype: DType
    size: int
    element_shape: Shape
    dynamic_size: bool = False
    clear_after_read: bool = False
    identical_element_shapes: bool = False
    primal: TensorArray | None = None  # set in an array of gradients, where writes add up
    values: dict[int, Array] = field(default_factory=dict)
    written: dict[int, tuple[int, ...]] = field(default_factory=dict)  # shapes outlast clearing
    gradients: dict[str, TensorArray] = field(default_factory=dict)
    closed: bool = False
    lock: threading.RLock = field(default_factory=threading.RLock)  # which its gradients share

    def write(self, indices: Sequence[int], values: Sequence[Array]) -> None:
        """Writes all of them, or if one is refused none."""
        with self.lock:
            shape = self.element_shape
            for index, value in zip(indices, values):
                self._check_write(index, value, shape)
                shape = value.shape if self.identical_element_shapes else shape
            if self.primal is None and len(set(indices)) < len(indices):
                raise self._error(f"cannot be written twice at one index: {list(indices)}")
            self.element_shape = shape
            for index, value in zip(indices, values):
                earlier = self.values.get(index)
                self.values[index] = value if earlier is None else np.asarray(earlier + value)
                self.written[index] = value.shape
                self.size = max(self.size, index + 1)

    def read(self, indices: Sequence[int], dtype: DType) -> list[Array]:
        with self.lock:
            self._check_use(dtype.numpy)
            return [self._take(index) for index in indices]

    def gradient(self, source: str) -> TensorArray:
        """The array in which this one's gradients add up."""
        with self.lock:
            if source not in self.gradients:
                self.gradients[source] = replace(
                    self,
                    name=f"{self.name}@{source}",
                    dynamic_size=False,
                    clear_after_read=False,
                    identical_element_shapes=False,
                    primal=self,
                    values={},
                    written={},
                    gradients={},
                    closed=False,
                )
            found = self.gradients[source]
            found.size = self.size  # which may have grown since the last look-up
        return found

    def _check_use(self, dtype: np.dtype[Any]) -> None:
        if self.closed:
            raise self._error("has been closed", "close it after its last use")
        if dtype != self.dtype.numpy:
            raise self._error(f"holds {self.dtype.name}, not {dtype}")

    def _check_write(self, index: int, value: Array, shape: Shape) -> None:
        self._check_use(value.dtype)
        if index < 0 or (index >= self.size and not self.dynamic_size):
            raise self._error(
                f"has size {self.size}, so index {index} cannot be written",
                "make it larger, or give it dynamic_size=True",
            )
        if index in self.written and self.primal is None:
            raise self._error(f"has been written at index {index} already; each is written once")
        shape = self.written.get(index, shape)
        if not shapes.compatible(shape, value.shape):
            raise self._error(
                f"has elements of shape {shapes.show(shape)}, but the value for index {index} "
                f"has shape {shapes.show(value.shape)}",
                "give it infer_shape=False if its elements differ",
            )

    def _take(self, index: int) -> Array:
        if not 0 <= index < self.size:
            raise self._error(f"has size {self.size}, so index {index} cannot be read")
        if index in self.values:
            return self.values.pop(index) if self.clear_after_read else self.values[index]
        if index in self.written:
            raise self._error(
                f"cannot be read twice at index {index}", "give it clear_after_read=False"
            )
        shape = self._shape_at(index)
        if not shapes.is_known(shape):
            raise self._error(
                f"has not been written at index {index}",
                "write it first, or give a full element_shape to read zeros",
            )
        return np.full(shape, b"" if self.dtype.numpy.hasobject else 0, self.dtype.numpy)

    def _shape_at(self, index: int) -> Shape:
        if index in self.written or self.primal is None:
            return self.written.get(index, self.element_shape)
        return self.primal._shape_at(index)

    def _error(self, problem: str, fix: str = "") -> InvalidArgumentError:
        return InvalidArgumentError.of(f"the TensorArray '{self.name}' {problem}", fix)


@dataclass(eq=False)
class Stack:
    dtype: DType
    max_size: int  # negative for no limit
    values: list[Any] = field(default_factory=list)
    closed: bool = False
