"""Calls into NumPy's BLAS and LAPACK, without their own threads.

Those spin between calls, which makes a step many times slower when tasks share cores, and a fork
hangs if it finds them at work. So BLAS has one thread while we call it, and a large product is
shared out here. At all other times it has the threads that the user gave it.
"""

import ctypes
import functools
import threading
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from tfmini_core import forks
from tfmini_core.dtypes import Array
from tfmini_core.system import threads
from tfmini_worker.numerics import summation

T = TypeVar("T")

# In multiplications. BLAS itself keeps any product this small on one thread, and a somewhat larger
# one of real matrices.
_NEVER_THREADED, _REAL_NEVER_THREADED = 1 << 12, 1 << 16
_WORTH_A_THREAD = 1 << 24
# How much of the inner dimension BLAS gets at once. It adds a thin product's terms one by one,
# and those of any other in blocks.
_THIN, _THIN_DEPTH, _DEPTH = 32, 1 << 10, 1 << 16


def product(a: Array, b: Array, max_threads: int = 0) -> Array:
    """`a @ b`. `max_threads` of 0 means one for each core."""
    if a.dtype == np.float16:  # which BLAS lacks
        return product(a.astype(np.float32), b.astype(np.float32), max_threads).astype(a.dtype)
    work = a.size * b.shape[-1]
    are_real_matrices = a.dtype.kind == "f" and a.shape[-2] > 1 and b.shape[-1] > 1
    never_threaded = _REAL_NEVER_THREADED if are_real_matrices else _NEVER_THREADED
    if work < never_threaded and b.shape[-2] <= _THIN_DEPTH:
        with _caller.lock:
            return np.matmul(a, b)  # type: ignore[no-any-return]
    cores = threads.default_count()
    shares = min(max_threads or cores, cores, work // _WORTH_A_THREAD)
    if shares < 2 or a.ndim != 2 or b.ndim != 2:
        return call(_multiply, a, b)
    result = np.empty((len(a), b.shape[1]), a.dtype)
    if len(a) >= b.shape[1]:
        pieces = zip(np.array_split(a, shares), [b] * shares, np.array_split(result, shares))
    else:
        pieces = zip([a] * shares, np.array_split(b, shares, 1), np.array_split(result, shares, 1))
    first, *others = pieces
    started = [threads.submit(_multiply_share, *piece) for piece in others]
    _multiply_share(*first)
    for future in started:
        future.result()
    return result


def _multiply_share(a: Array, b: Array, out: Array) -> None:
    with np.errstate(all="ignore"):
        call(_multiply, a, b, out)


def _multiply(a: Array, b: Array, out: Array | None = None) -> Array:
    """A long inner dimension is cut into a batch of short ones, whose results lose fewer digits."""
    (rows, inner), columns = a.shape[-2:], b.shape[-1]
    depth = _THIN_DEPTH if min(rows, columns) < _THIN else _DEPTH
    if inner <= depth or a.dtype.kind not in "fc":
        return np.matmul(a, b, out=out)
    parts, whole = inner // depth, inner - inner % depth
    left = a[..., :whole].reshape(*a.shape[:-1], parts, depth).swapaxes(-2, -3)
    partials = left @ b[..., :whole, :].reshape(*b.shape[:-2], parts, depth, columns)
    total = summation.total(partials, (partials.ndim - 3,))[..., 0, :, :]
    rest = a[..., whole:] @ b[..., whole:, :] if whole < inner else 0
    return np.add(total, rest, out=out)


def call(function: Callable[..., T], *arguments: Any) -> T:
    """Runs a function that uses BLAS or LAPACK, and does not itself come back here."""
    with _caller.lock:
        limits = _limits()
        try:
            for limit in limits:
                limit.hold()
            return function(*arguments)
        finally:
            for limit in limits:
                limit.release()


class _Caller(threading.local):
    def __init__(self) -> None:
        # Held during a call, so that no child inherits our limit, or a lock inside BLAS.
        self.lock = forks.guard(threading.RLock())


class _Limit:
    """Keeps one library at one thread for as long as any of our threads is inside it."""

    def __init__(self, library: Any) -> None:
        self._get, self._set = library.get_num_threads, library.set_num_threads
        self._is_per_thread = library.internal_api == "mkl"
        if library.internal_api == "openblas":
            self._is_per_thread = library.threading_layer == "openmp"
            if not self._is_per_thread:  # threadpoolctl lets only one thread set this limit
                self._get, self._set = (_openblas(library, verb) for verb in ("get", "set"))
        self._holders: dict[int, int] = {}  # for each thread, the count that the user had set
        self._lock = threading.Lock()

    def hold(self) -> None:
        with self._lock:
            count = self._get()
            if count == 1 and self._holders and not self._is_per_thread:
                count = max(self._holders.values())
            self._holders[threading.get_ident()] = count
            if count != 1:
                self._set(1)

    def release(self) -> None:
        with self._lock:
            count = self._holders.pop(threading.get_ident(), 1)
            # Any other count than ours is one that the user has set since.
            if count != 1 and (self._is_per_thread or not self._holders) and self._get() == 1:
                self._set(count)


def _openblas(library: Any, verb: str) -> Any:
    """The library's own function. It is too short to be worth releasing the GIL."""
    names = (name.replace("get", verb) for name in library.check_symbols)
    shared_object = ctypes.PyDLL(library.filepath)
    return next(shared_object[name] for name in names if hasattr(shared_object, name))


def _limits() -> list[_Limit]:
    with _finding:
        return _find_limits()


@functools.cache
def _find_limits() -> list[_Limit]:
    from threadpoolctl import ThreadpoolController

    return list(map(_Limit, ThreadpoolController().select(user_api="blas").lib_controllers))


_caller = _Caller()
_finding = threading.Lock()  # two threads must not each make a limit of their own
