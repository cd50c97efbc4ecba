"""Puts back what Python and NumPy have removed since TensorFlow 1.x scripts were written.

Nothing that still exists is replaced.
"""

from __future__ import annotations

import builtins
import collections
import collections.abc
import functools
import importlib
import pickle
import sys
import time
from collections.abc import Mapping
from typing import Any, SupportsIndex

import numpy as np

from tfmini.sessions.fetches import Fetches
from tfmini_core.dtypes import Array

_BUILTINS = {
    "xrange": range,
    "raw_input": input,
    "unicode": str,
    "basestring": str,
    "unichr": chr,
    "long": int,
    "reduce": functools.reduce,
    "reload": importlib.reload,
}

_NUMPY = {
    **{kind.__name__: kind for kind in (int, float, complex, object, str)},
    **dict.fromkeys(("Inf", "Infinity", "infty", "PINF"), np.inf),
    **dict.fromkeys(("NaN", "NAN"), np.nan),
    "NINF": -np.inf,
    "unicode": str,
    "unicode_": np.str_,
    "string_": np.bytes_,
    "float_": np.float64,
    "complex_": np.complex128,
    "bool8": np.bool_,
    "int0": np.intp,
    "alltrue": np.all,
    "sometrue": np.any,
    "product": np.prod,
    "cumproduct": np.cumprod,
    "round_": np.round,
    "row_stack": np.vstack,
    "trapz": np.trapezoid,
    "mat": np.asmatrix,
    "math": importlib.import_module("math"),
    "in1d": lambda values, *rest, **options: np.isin(np.ravel(values), *rest, **options),
    "asscalar": lambda array: array.item(),
    "asfarray": lambda array, dtype=np.float64: np.asarray(array, dtype),
}


class OneElementArray(np.ndarray[Any, Any]):
    """A fetched array that passes for a number when it, or a row of it, holds only one."""

    def __float__(self) -> float:
        return float(self._number())

    def __int__(self) -> int:
        return int(self._number())

    def __complex__(self) -> complex:
        return complex(self._number())

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec and self.size == 1 else format(self._plain(), spec)

    def __repr__(self) -> str:
        return repr(self._plain())

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return self._plain().__reduce_ex__(protocol)  # a pickle must load where tfmini is absent

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        plain = np.asarray(array)
        return _adapted(plain) if plain.ndim else plain[()]

    def tostring(self) -> bytes:
        return self.tobytes()

    def _number(self) -> Any:
        return self.item() if self.size == 1 else self._plain()

    def _plain(self) -> Array:
        return self.view(np.ndarray)


def _adapted(value: Array) -> Array:
    is_column = isinstance(value, np.ndarray) and value.shape[-1:] == (1,)
    return value.view(OneElementArray) if is_column else value


def install() -> None:
    _restore(builtins, _BUILTINS)
    _restore(np, _NUMPY)
    _restore(time, {"clock": time.perf_counter})
    kinds = ("Callable", "Iterable", "Iterator", "Mapping", "MutableMapping", "Sequence", "Set")
    _restore(collections, {kind: getattr(collections.abc, kind) for kind in kinds})
    sys.modules.setdefault("cPickle", pickle)
    Fetches.adapter = _adapted


def _restore(module: object, names: Mapping[str, object]) -> None:
    for name, value in names.items():
        vars(module).setdefault(name, value)
