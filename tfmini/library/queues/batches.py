"""Batches that threads gather in a queue."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from tfmini.framework.build import TensorLike, convert_to_tensor, op_scope
from tfmini.framework.composite import Composite
from tfmini.library.queues.queues import FIFOQueue, PaddingFIFOQueue, QueueBase, RandomShuffleQueue
from tfmini.library.queues.runners import QueueRunner, add_queue_runner
from tfmini_core.errors import CancelledError, OutOfRangeError

__all__ = ["batch", "batch_join", "shuffle_batch", "shuffle_batch_join"]


def _batches(
    sources: Sequence[Any],
    make_queue: Callable[..., QueueBase],
    size: TensorLike,
    enqueue_many: bool,
    shapes: Any,
    allow_smaller: bool,
    name: str,
) -> Any:
    """A source is a list or a dict of tensors, and gets a thread of its own."""
    if not sources or not len(sources[0]):
        raise ValueError("there must be at least one tensor to batch")
    keys = sorted(sources[0], key=str) if isinstance(sources[0], dict) else None
    lists = [[source[key] for key in keys] if keys else list(source) for source in sources]
    if any(isinstance(value, Composite) for value in lists[0]):
        raise TypeError(
            "a queue cannot batch a SparseTensor; batch the records and then parse them"
        )
    with op_scope(name, name, lists) as scope:
        tensors = [[convert_to_tensor(value) for value in values] for values in lists]
        if shapes is None:
            shapes = [tensor.shape[1:] if enqueue_many else tensor.shape for tensor in tensors[0]]
        queue = make_queue(dtypes=[tensor.dtype.base_dtype for tensor in tensors[0]], shapes=shapes)
        enqueues = [
            (queue.enqueue_many if enqueue_many else queue.enqueue)(each) for each in tensors
        ]
        ends = (OutOfRangeError, CancelledError)
        add_queue_runner(QueueRunner(queue, enqueues, queue_closed_exception_types=ends))
        taken = (queue.dequeue_up_to if allow_smaller else queue.dequeue_many)(size, scope)
    return dict(zip(keys, taken if len(keys) > 1 else [taken])) if keys else taken


def batch_join(
    tensors_list: Sequence[Any],
    batch_size: TensorLike,
    capacity: int = 32,
    enqueue_many: bool = False,
    shapes: Any = None,
    dynamic_pad: bool = False,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    """Batches of the elements that several sources give, in the order in which they come."""
    queue = partial(
        PaddingFIFOQueue if dynamic_pad else FIFOQueue, capacity, shared_name=shared_name
    )
    return _batches(
        tensors_list,
        queue,
        batch_size,
        enqueue_many,
        shapes,
        allow_smaller_final_batch,
        name or "batch_join",
    )


def batch(
    tensors: Any,
    batch_size: TensorLike,
    num_threads: int = 1,
    capacity: int = 32,
    enqueue_many: bool = False,
    shapes: Any = None,
    dynamic_pad: bool = False,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    """Batches of the values that `tensors` take in successive steps."""
    return batch_join(
        [tensors] * num_threads,
        batch_size,
        capacity,
        enqueue_many,
        shapes,
        dynamic_pad,
        allow_smaller_final_batch,
        shared_name,
        name or "batch",
    )


def shuffle_batch_join(
    tensors_list: Sequence[Any],
    batch_size: TensorLike,
    capacity: int,
    min_after_dequeue: int,
    seed: int | None = None,
    enqueue_many: bool = False,
    shapes: Any = None,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    """`batch_join`, in random order."""
    if capacity <= min_after_dequeue:
        raise ValueError(
            f"capacity ({capacity}) must exceed min_after_dequeue ({min_after_dequeue})"
        )
    queue = partial(
        RandomShuffleQueue, capacity, min_after_dequeue, seed=seed, shared_name=shared_name
    )
    return _batches(
        tensors_list,
        queue,
        batch_size,
        enqueue_many,
        shapes,
        allow_smaller_final_batch,
        name or "shuffle_batch_join",
    )


def shuffle_batch(
    tensors: Any,
    batch_size: TensorLike,
    capacity: int,
    min_after_dequeue: int,
    num_threads: int = 1,
    seed: int | None = None,
    enqueue_many: bool = False,
    shapes: Any = None,
    allow_smaller_final_batch: bool = False,
    shared_name: str | None = None,
    name: str | None = None,
) -> Any:
    """`batch`, in random order."""
    return shuffle_batch_join(
        [tensors] * num_threads,
        batch_size,
        capacity,
        min_after_dequeue,
        seed,
        enqueue_many,
        shapes,
        allow_smaller_final_batch,
        shared_name,
        name or "shuffle_batch",
    )
