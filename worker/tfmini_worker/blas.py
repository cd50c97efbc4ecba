"""Matrix products for the NumPy kernels, without the BLAS library's own threads.

Those spin between calls, and when a ps and a worker share cores that makes a step many times
slower. So BLAS is held to one thread while a product runs, and a large one is shared out here.
"""

import functools
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from tfmini_core import threads
from tfmini_core.dtypes import Array
from tfmini_core.host import usable_cores

_NEVER_THREADED = 1 << 16  # multiplications; BLAS keeps a product this small on one thread itself
_WORTH_A_THREAD = 1 << 24

_lock = threading.Lock()
_holders = 0
_limit: Any = None


def product(a: Array, b: Array, most_threads: int = 0) -> Array:
    """`a @ b`. `most_threads` of 0 means one for each core."""
    work = a.size * b.shape[-1]
    if work < _NEVER_THREADED and b.ndim == 2:
        return np.matmul(a, b)  # type: ignore[no-any-return]
    shares = min(most_threads or _cores(), _cores(), work // _WORTH_A_THREAD)
    with _one_blas_thread():
        if shares < 2 or a.ndim != 2 or b.ndim != 2:
            return np.matmul(a, b)  # type: ignore[no-any-return]
        result = np.empty((len(a), b.shape[1]), a.dtype)
        if len(a) >= b.shape[1]:
            pieces = zip(np.array_split(a, shares), [b] * shares, np.array_split(result, shares))
        else:
            pieces = zip(
                [a] * shares, np.array_split(b, shares, 1), np.array_split(result, shares, 1)
            )
        first, *others = (functools.partial(_multiply, *piece) for piece in pieces)
        started = [threads.submit(job) for job in others]
        first()
        for future in started:
            future.result()
        return result


def _multiply(a: Array, b: Array, result: Array) -> None:
    with np.errstate(all="ignore"):
        np.matmul(a, b, out=result)


@contextmanager
def _one_blas_thread() -> Iterator[None]:
    """The limit is the whole process's, so it is lifted again for the user's own NumPy."""
    global _holders, _limit
    with _lock:
        if not _holders:
            _limit = _libraries().limit(limits=1)
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if not _holders:
                _limit.restore_original_limits()


@functools.cache
def _libraries() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


_cores = functools.cache(usable_cores)
