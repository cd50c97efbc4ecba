"""Gets the object code of many kernels at once: from the disk, or from LLVM on several cores.

LLVM spends as long on setting up a module as on a small kernel, so kernels are compiled in bundles.
Each can be found in the cache by itself, whichever program its bundle was made for.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from pathlib import Path

from tfmini_core.system import threads
from tfmini_worker.compiler.native import linker
from tfmini_worker.compiler.native.cache import Bundle, ObjectCache, cache_directory
from tfmini_worker.compiler.native.emitter import Kernel

# In characters of IR. The largest takes LLVM about 0.1 s, which a fork may have to wait for.
_SMALLEST, _LARGEST = 15_000, 100_000
_MAX_THREADS = 8  # parsing takes turns, so more would only wait


def bundles_of(kernels: Sequence[Kernel], max_threads: int) -> dict[str, Bundle]:
    """By each kernel's symbol. Neighbours go together, so callees should precede their callers."""
    found: dict[str, Bundle] = {}
    for kernel in kernels:
        if kernel.symbol not in found and (bundle := _cached(kernel)):
            found = dict.fromkeys(bundle.symbols, bundle) | found
    count = min(max_threads, _MAX_THREADS)
    groups = list(_groups([kernel for kernel in kernels if kernel.symbol not in found], count))
    for bundle in _compile_all(groups, count):
        found |= dict.fromkeys(bundle.symbols, bundle)
    return found


def bundle_of(*kernels: Kernel) -> Bundle:
    """For kernels that are always wanted together, and with no others."""
    return _cached(kernels[0]) or _compile(kernels)


def _cached(kernel: Kernel) -> Bundle | None:
    directory = cache_directory()
    return None if directory is None else _cache(directory).get(kernel.symbol)


def _compile(kernels: Sequence[Kernel]) -> Bundle:
    bundle = Bundle(tuple(kernel.symbol for kernel in kernels), linker.object_code(*kernels))
    if (directory := cache_directory()) is not None:
        _cache(directory).put(bundle)
    return bundle


def _compile_all(groups: Sequence[Sequence[Kernel]], thread_count: int) -> list[Bundle]:
    remaining, helpers = iter(groups), range(min(thread_count, len(groups)) - 1)
    others = [threads.submit(lambda: list(map(_compile, remaining))) for _ in helpers]
    return [*map(_compile, remaining), *(each for other in others for each in other.result())]


def _groups(kernels: Sequence[Kernel], thread_count: int) -> Iterator[list[Kernel]]:
    """They get smaller towards the end, so that all threads finish at about the same time."""
    left, group, size = sum(len(kernel.ir) for kernel in kernels), list[Kernel](), 0
    for kernel in kernels:
        is_full = size >= min(max(left // (2 * thread_count - 1), _SMALLEST), _LARGEST)
        if group and (is_full or kernel.target != group[0].target):
            yield group
            left, group, size = left - size, [], 0
        group.append(kernel)
        size += len(kernel.ir)
    if group:
        yield group


@functools.cache
def _cache(directory: Path) -> ObjectCache:
    return ObjectCache(directory, linker.VERSION)
