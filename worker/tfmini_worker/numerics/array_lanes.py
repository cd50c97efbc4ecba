"""Runs code that is written for lanes on NumPy arrays.

The arrays stand for lanes as they are, since a wrapper would cost as much as the arithmetic on a
small one. So `+=` changes an array in place, and there is no `eq` or `ne`.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from tfmini_core.dtypes import DType, as_dtype
from tfmini_worker.numerics import elementwise_jit
from tfmini_worker.numerics.lanes import Emitter, Lanes

# NumPy has the others under their names in C. Its own `fabs` is not vectorized.
_FUNCTIONS: dict[str, np.ufunc] = {"fabs": np.abs}


class ArrayEmitter:
    def dtype(self, x: Any, /) -> DType:
        return as_dtype(x.dtype)

    def like(self, x: Any, number: float, /) -> Any:
        return x.dtype.type(number)

    def cast(self, x: Any, dtype: DType, /) -> Any:
        return x.astype(dtype.as_numpy_dtype)

    def select(self, condition: Any, x: Any, y: Any, /) -> Any:
        if condition.ndim == 0 and isinstance(chosen := x if condition else y, np.ndarray):
            return chosen
        return np.where(condition, x, y)

    def call(self, function: str, /, *operands: Any) -> Any:
        return (_FUNCTIONS.get(function) or getattr(np, function))(*operands)

    def require(self, condition: Any, /) -> None:
        if not np.all(condition):
            raise ValueError("an operand is outside the function's domain")


ARRAYS: Emitter = ArrayEmitter()


# Lanes spell these two with selects, which take NumPy several times as long as its own functions.
def sign(e: Emitter, x: Any) -> Lanes:
    return np.sign(x) if e is ARRAYS else elementwise_jit.sign(e, x)


def relu(e: Emitter, x: Any) -> Lanes:
    return np.maximum(x, 0) if e is ARRAYS else elementwise_jit.relu(e, x)
