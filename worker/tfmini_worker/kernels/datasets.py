"""Kernels of the dataset ops. Each checks its arguments and returns a stream factory."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tfmini_core.dtypes import Array
from tfmini_core.errors import InvalidArgumentError, OpError, OutOfRangeError, UnimplementedError
from tfmini_core.formats.records import read_records
from tfmini_core.graph.ir import Node
from tfmini_core.system.host import usable_cores
from tfmini_worker.data import batching, files, streams
from tfmini_worker.data.batching import Element
from tfmini_worker.data.draws import random_words
from tfmini_worker.data.functions import DatasetFunction
from tfmini_worker.data.streams import Dataset, IteratorContext, Stream
from tfmini_worker.registry import Kernel, kernel, kernel_factory
from tfmini_worker.state.environment import Environment

_AUTOTUNE = -1
_AUTOTUNED_PREFETCH = 2


def _positive(value: Array, name: str) -> int:
    if value.item() < 1:
        raise InvalidArgumentError.of(f"{name} must be 1 or more, but is {value}")
    return int(value.item())


def _kept(values: list[Any]) -> list[Any]:
    """Copies what may change, since a dataset outlives the step for which a feed is lent."""
    return [v.copy() if _may_change(v) else v for v in values]


def _may_change(value: Any) -> bool:
    """A view that is read-only still changes with the array that it is a view of."""
    return isinstance(value, np.ndarray) and (value.flags.writeable or _may_change(value.base))


@kernel("TensorDataset")
def of_tensors(components: list[Array]) -> Dataset:
    element = _kept(components)
    return lambda context: iter([element])


@kernel("TensorSliceDataset")
def of_slices(components: list[Array]) -> Dataset:
    batch = _kept(components)
    batching.rows(batch)  # checks the lengths now
    return lambda context: batching.rows(batch)


@kernel("RangeDataset")
def of_range(start: Array, stop: Array, step: Array) -> Dataset:
    numbers = range(start.item(), stop.item(), step.item())
    return lambda context: ((np.array(number, np.int64),) for number in numbers)


def _of_files(names: Array, read: Callable[[str], Iterator[bytes]], env: Environment) -> Dataset:
    listed = list(names.flat)
    return lambda context: itertools.chain.from_iterable(
        streams.until_error((np.array(record, object),) for record in _lazily(read, name, env))
        for name in listed
    )


def _lazily(
    read: Callable[[str], Iterator[bytes]], name: bytes, env: Environment
) -> Iterator[bytes]:
    yield from read(env.files.path(name))


@kernel("TextLineDataset", "TFRecordDataset")
def of_records(
    names: Array, compression: Array, buffer_size: Array, *, node: Node, env: Environment
) -> Dataset:
    read = files.text_lines if node.op == "TextLineDataset" else read_records
    return _of_files(names, functools.partial(read, compression=compression.item().decode()), env)


@kernel("FixedLengthRecordDatasetV2")
def of_fixed_records(
    names: Array,
    header: Array,
    size: Array,
    footer: Array,
    buffer_size: Array,
    compression: Array,
    *,
    env: Environment,
) -> Dataset:
    layout = compression.item().decode(), header.item(), size.item(), footer.item()
    return _of_files(names, lambda path: files.exact_records(path, *layout), env)


@kernel_factory("GeneratorDataset")
def of_generator(node: Node, env: Environment) -> Kernel:
    begin, advance, end = (
        DatasetFunction(node, f"{n}_func", env) for n in ("init", "next", "finalize")
    )

    def stream(captured: list[list[Any]], context: IteratorContext) -> Stream:
        # A call to the user's generator cannot be taken back, so it is never cancelled.
        caller = IteratorContext.detached()
        state = streams.attempt(begin, captured[0], caller)
        if isinstance(state, OpError):
            yield state
            return
        try:
            while True:
                item = context.interruption or streams.attempt(advance, state + captured[1], caller)
                if isinstance(item, OutOfRangeError) and item is not context.interruption:
                    return
                yield item
        finally:
            end(state + captured[2], caller)

    return lambda *captured: functools.partial(stream, [_kept(each) for each in captured])


def _with_function(*op_types: str, attr: str = "f") -> Callable[[Kernel], Kernel]:
    """Registers `transform(stream, apply, context, *other_inputs)`; `apply` calls the function."""

    def register(transform: Kernel) -> Kernel:
        @kernel_factory(*op_types)
        def build(node: Node, env: Environment) -> Kernel:
            function = DatasetFunction(node, attr, env)

            def run(dataset: Dataset, captured: list[Any], *others: Array) -> Dataset:
                kept, numbers = _kept(captured), [each.item() for each in others]
                return lambda context: transform(
                    dataset(context),
                    lambda item: function([*item, *kept], context),
                    context,
                    *numbers,
                )

            return run

        return transform

    return register


@_with_function("MapDataset", "ParallelMapDatasetV2")
def map_elements(
    stream: Stream, apply: Kernel, context: IteratorContext, *parallelism: int
) -> Stream:
    return streams.mapped(stream, apply, context)


@_with_function("FilterDataset", attr="predicate")
def filter_elements(stream: Stream, apply: Kernel, context: IteratorContext) -> Stream:
    return streams.mapped(stream, lambda each: each if apply(each)[0].item() else None, context)


@_with_function("FlatMapDataset", "InterleaveDataset")
def interleave(
    stream: Stream, apply: Kernel, context: IteratorContext, cycle: int = 1, block: int = 1
) -> Stream:
    cycle = usable_cores() if cycle == _AUTOTUNE else cycle
    if min(cycle, block) < 1:
        raise ValueError(
            f"cycle_length and block_length must be 1 or more, but are {cycle} and {block}"
        )
    opened = streams.mapped(stream, lambda element: apply(element)[0](context), context)
    return streams.interleaved(opened, cycle, block)


@kernel("BatchDatasetV2")
def batch(dataset: Dataset, size: Array, drop_remainder: Array) -> Dataset:
    count, drop = _positive(size, "batch_size"), bool(drop_remainder)
    return lambda context: streams.batched(dataset(context), count, drop, batching.stack)


@kernel("PaddedBatchDatasetV2")
def padded_batch(
    dataset: Dataset,
    size: Array,
    padded_shapes: list[Array],
    fills: list[Array],
    drop_remainder: Array,
) -> Dataset:
    count, drop, values = _positive(size, "batch_size"), bool(drop_remainder), _kept(fills)
    dims = [tuple(None if n < 0 else n for n in shape.ravel().tolist()) for shape in padded_shapes]

    def combine(elements: list[Element]) -> Element:
        columns = zip(zip(*elements), dims, values, strict=True)
        return [batching.pad_and_stack(*column) for column in columns]

    return lambda context: streams.batched(dataset(context), count, drop, combine)


@kernel("UnbatchDataset")
def unbatch(dataset: Dataset) -> Dataset:
    return lambda context: streams.interleaved(
        streams.mapped(dataset(context), batching.rows, context), 1, 1
    )


@kernel("ShuffleDataset")
def shuffle(
    dataset: Dataset, size: Array, seed: Array, seed2: Array, *, reshuffle_each_iteration: bool
) -> Dataset:
    count, source = _positive(size, "buffer_size"), random_words(seed.item(), seed2.item())
    fixed = (seed.item(), seed2.item()) if seed or seed2 else (next(source), next(source))

    def stream(context: IteratorContext) -> Stream:
        seeds = (next(source), next(source)) if reshuffle_each_iteration else fixed
        return streams.shuffled(dataset(context), count, random_words(*seeds))

    return stream


@kernel("RepeatDataset")
def repeat(dataset: Dataset, count: Array) -> Dataset:
    return functools.partial(streams.repeated, dataset, count.item())


@kernel("TakeDataset")
def take(dataset: Dataset, count: Array) -> Dataset:
    limit = count.item()
    return lambda context: streams.taken(dataset(context), limit)


@kernel("SkipDataset")
def skip(dataset: Dataset, count: Array) -> Dataset:
    first = count.item()
    return lambda context: streams.selected(dataset(context), lambda i: 0 <= first <= i, context)


@kernel("ShardDataset")
def shard(dataset: Dataset, num_shards: Array, index: Array) -> Dataset:
    count, ours = _positive(num_shards, "num_shards"), index.item()
    if not 0 <= ours < count:
        raise ValueError(f"the index must be in [0, {count}), but is {ours}")
    return lambda context: streams.selected(dataset(context), lambda i: i % count == ours, context)


@kernel("ZipDataset")
def zip_datasets(datasets: list[Dataset]) -> Dataset:
    return lambda context: streams.zipped([dataset(context) for dataset in datasets], context)


@kernel("ConcatenateDataset")
def concatenate(first: Dataset, second: Dataset) -> Dataset:
    return lambda context: itertools.chain(first(context), second(context))


@kernel("PrefetchDataset")
def prefetch(dataset: Dataset, size: Array) -> Dataset:
    if size == 0:
        return dataset
    count = _AUTOTUNED_PREFETCH if size == _AUTOTUNE else _positive(size, "buffer_size")
    return functools.partial(streams.prefetched, dataset, count)


@kernel("CacheDataset")
def cache(dataset: Dataset, filename: Array) -> Dataset:
    if filename.item():
        raise UnimplementedError.of("a dataset cannot be cached in a file", "leave out filename")
    return streams.cached(dataset)


@kernel("SerializeSparse")
def wrap_sparse(*parts: Array) -> Array:
    wrapped = np.empty(3, object)
    wrapped[0], wrapped[1], wrapped[2] = parts
    return wrapped


@kernel("DeserializeSparse")
def unwrap_sparse(wrapped: Array, *, node: Node) -> list[Array]:
    """The sparse tensors of a batch, stacked along its axes."""
    batch, parts = wrapped.shape[:-1], wrapped.reshape(-1, 3)
    if any(values.dtype != node.attrs["dtype"].numpy for values in parts[:, 1]):
        raise ValueError(f"the sparse values are not {node.attrs['dtype'].name}")
    indices = [
        np.hstack([np.tile(np.array(at, np.int64), (len(own), 1)), own])
        for at, own in zip(np.ndindex(batch), parts[:, 0])
    ]
    shape = np.array([*batch, *np.max(list(parts[:, 2]), axis=0)], np.int64)
    return [np.concatenate(indices), np.concatenate(list(parts[:, 1])), shape]
