"""Arguments for `Dataset.apply`, from before `Dataset` had methods that do the same."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

from tfmini.framework.build import TensorLike
from tfmini.library.data.dataset import Dataset

__all__ = ["batch_and_drop_remainder", "map_and_batch", "shuffle_and_repeat", "unbatch"]

Transformation: TypeAlias = Callable[[Dataset], Dataset]


def batch_and_drop_remainder(batch_size: TensorLike) -> Transformation:
    return lambda dataset: dataset.batch(batch_size, drop_remainder=True)


def map_and_batch(
    map_func: Callable[..., Any],
    batch_size: TensorLike,
    num_parallel_batches: TensorLike = None,
    drop_remainder: TensorLike = False,
    num_parallel_calls: TensorLike = None,
) -> Transformation:
    """`map`, then `batch`. The two parallelisms are hints."""
    return lambda dataset: dataset.map(map_func, num_parallel_calls).batch(
        batch_size, drop_remainder
    )


def shuffle_and_repeat(
    buffer_size: TensorLike, count: TensorLike = None, seed: int | None = None
) -> Transformation:
    return lambda dataset: dataset.shuffle(buffer_size, seed).repeat(count)


def unbatch() -> Transformation:
    return Dataset.unbatch
