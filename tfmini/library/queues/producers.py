"""Queues that go through a list, such as one of file names, epoch after epoch."""

from collections.abc import Sequence
from typing import Any

from tfmini.framework.build import TensorLike, constant, convert_to_tensor, op_scope
from tfmini.framework.collections import GraphKeys
from tfmini.framework.scopes import control_dependencies
from tfmini.framework.tensor import Tensor
from tfmini.library.io.decoding import matching_files
from tfmini.library.queues.queues import FIFOQueue
from tfmini.library.queues.runners import QueueRunner, add_queue_runner
from tfmini.ops.basic import identity
from tfmini.ops.debugging.checks import Assert
from tfmini.ops.dense import array
from tfmini.ops.dense.random import random_shuffle
from tfmini.variables.variable import Variable
from tfmini_core import dtypes

__all__ = [
    "input_producer",
    "limit_epochs",
    "match_filenames_once",
    "range_input_producer",
    "slice_input_producer",
    "string_input_producer",
]

_LOCAL = [GraphKeys.LOCAL_VARIABLES]


def match_filenames_once(pattern: TensorLike, name: str | None = None) -> Variable:
    """A local variable that holds the paths which matched when it was initialized."""
    with op_scope(name, "matching_filenames", [pattern]) as scope:
        paths = matching_files(pattern)
        return Variable(
            paths, trainable=False, collections=_LOCAL, validate_shape=False, name=scope
        )


def limit_epochs(tensor: TensorLike, num_epochs: int | None = None, name: str | None = None) -> Any:
    """`tensor`, `num_epochs` times, and then OutOfRangeError. The count is a local variable."""
    if num_epochs is None:
        return tensor
    if num_epochs <= 0:
        raise ValueError(f"num_epochs must be 1 or more, but is {num_epochs}")
    with op_scope(name, "limit_epochs", [tensor]) as scope:
        epochs = Variable(
            constant(0, dtypes.int64), trainable=False, collections=_LOCAL, name="epochs"
        )
        with control_dependencies([epochs.count_up_to(num_epochs)]):
            return identity(tensor, scope)


def input_producer(
    input_tensor: TensorLike,
    element_shape: Any = None,
    num_epochs: int | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    capacity: int = 32,
    shared_name: str | None = None,
    name: str | None = None,
) -> FIFOQueue:
    """A queue that a runner fills with the rows of `input_tensor`."""
    with op_scope(name, "input_producer", [input_tensor]) as scope:
        rows = convert_to_tensor(input_tensor, name="input_tensor")
        shape = rows.shape[1:].merge_with(element_shape)
        rows = limit_epochs(random_shuffle(rows, seed) if shuffle else rows, num_epochs)
        queue = FIFOQueue(capacity, [rows.dtype.base_dtype], [shape], None, shared_name, scope)
        add_queue_runner(QueueRunner(queue, [queue.enqueue_many([rows])]))
        return queue


def string_input_producer(
    string_tensor: TensorLike,
    num_epochs: int | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    capacity: int = 32,
    shared_name: str | None = None,
    name: str | None = None,
) -> FIFOQueue:
    """A queue of file names, for a reader."""
    complaint = "string_input_producer was given no file names; check the path or the pattern"
    if isinstance(string_tensor, list | tuple) and not string_tensor:
        raise ValueError(complaint)
    with op_scope(name, "input_producer", [string_tensor]) as scope:
        names = convert_to_tensor(string_tensor, dtypes.string)
        with control_dependencies([Assert(array.size(names) > 0, [complaint])]):
            names = identity(names)
        return input_producer(names, [], num_epochs, shuffle, seed, capacity, shared_name, scope)


def range_input_producer(
    limit: TensorLike,
    num_epochs: int | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    capacity: int = 32,
    shared_name: str | None = None,
    name: str | None = None,
) -> FIFOQueue:
    """A queue of the integers below `limit`."""
    with op_scope(name, "input_producer", [limit]) as scope:
        return input_producer(
            array.range(limit), [], num_epochs, shuffle, seed, capacity, shared_name, scope
        )


def slice_input_producer(
    tensor_list: Sequence[TensorLike],
    num_epochs: int | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    capacity: int = 32,
    shared_name: str | None = None,
    name: str | None = None,
) -> list[Tensor]:
    """One row of each tensor, and another in each step."""
    if not len(tensor_list):
        raise ValueError("tensor_list must hold at least one tensor")
    with op_scope(name, "input_producer", tensor_list):
        tensors = [convert_to_tensor(tensor) for tensor in tensor_list]
        count = array.shape(tensors[0])[0]
        index = range_input_producer(
            count, num_epochs, shuffle, seed, capacity, shared_name
        ).dequeue()
        return [array.gather(tensor, index) for tensor in tensors]
