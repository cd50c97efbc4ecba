"""The kernel that calls a user's Python function."""

import traceback
from typing import Any

import numpy as np

from tfmini_core import dtypes, errors
from tfmini_core.dtypes import Array, DType
from tfmini_core.graph.callbacks import find_callback
from tfmini_worker.registry import kernel

_ERRORS: dict[type[Exception], type[errors.OpError]] = {
    StopIteration: errors.OutOfRangeError,
    ValueError: errors.InvalidArgumentError,
    TypeError: errors.InvalidArgumentError,
    MemoryError: errors.ResourceExhaustedError,
    NotImplementedError: errors.UnimplementedError,
}


@kernel("PyFunc", "PyFuncStateless")
def call(inputs: list[Array], *, token: str, Tout: tuple[DType, ...]) -> list[Array]:
    function = find_callback(token)
    try:
        with np.errstate(divide="warn", over="warn", invalid="warn"):  # as outside a step
            # Copies both ways, since the function may keep or change what it is given and returns.
            result = function(*(array.copy() if array.ndim else array[()] for array in inputs))
    except errors.OpError:
        raise
    except Exception as error:
        kind = next((v for k, v in _ERRORS.items() if isinstance(error, k)), errors.UnknownError)
        raise kind.of(f"{type(error).__name__}: {error}\n{traceback.format_exc()}") from error
    if result is None or not Tout:
        result = []
    values = list(result) if isinstance(result, list | tuple) else [result]
    if len(values) != len(Tout):
        raise ValueError(f"the function returned {len(values)} values, but Tout lists {len(Tout)}")
    return [_as_output(*each) for each in zip(range(len(Tout)), values, Tout)]


def _as_output(index: int, value: Any, dtype: DType) -> Array:
    array = np.array(value)
    if dtype is dtypes.string and (array.dtype.kind in "SUTO" or not array.size):
        items = np.array(value, object)
        if all(isinstance(item, str | bytes) for item in items.flat):
            items.flat[:] = [i.encode() if isinstance(i, str) else bytes(i) for i in items.flat]
            return items
    if dtype is dtypes.string or array.dtype != dtype.numpy:
        raise errors.InvalidArgumentError.of(
            f"the function's result {index} is {array.dtype}, but Tout says {dtype.name}",
            "cast it in the function, or correct Tout",
        )
    return array
