"""Dataset: a description of a sequence of elements, and the ways to derive one from another."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, NoReturn

from tfmini.framework import nest
from tfmini.framework.build import TensorLike, build_op, convert_to_tensor, is_tensor
from tfmini.framework.scopes import control_dependencies
from tfmini.framework.static_value import get_static_value
from tfmini.framework.tensor import Tensor
from tfmini.framework.tensor_shape import TensorShape
from tfmini.library.data import elements
from tfmini.library.data.elements import BaseDataset, ComponentSpec, flat_attrs, map_leaves
from tfmini.library.data.generators import generator_dataset
from tfmini.library.data.iterator import (
    Iterator,
    make_initializable_iterator,
    make_one_shot_iterator,
)
from tfmini.library.io.decoding import matching_files
from tfmini.ops.basic import identity
from tfmini.ops.debugging.checks import Assert
from tfmini.ops.dense import array
from tfmini.ops.dense.random import get_seed
from tfmini_core import dtypes, shapes

__all__ = ["AUTOTUNE", "Dataset"]

AUTOTUNE = -1


class Dataset(BaseDataset):
    """Start from one of the static methods or a file dataset, and read through an iterator."""

    @staticmethod
    def from_tensors(tensors: Any) -> Dataset:
        """One element."""
        element = elements.as_tensors(tensors)
        return _source("TensorDataset", element, elements.specs_of(element))

    @staticmethod
    def from_tensor_slices(tensors: Any) -> Dataset:
        """One element for each row."""
        element = elements.as_tensors(tensors)
        specs = map_leaves(ComponentSpec.unbatched, elements.specs_of(element))
        first, *others = nest.flatten(element)
        for other in others:
            shapes.merge_dim(first.shape[0].value, other.shape[0].value, "the numbers of rows")
        return _source("TensorSliceDataset", element, specs)

    @staticmethod
    def from_generator(
        generator: Callable[..., Iterable[Any]],
        output_types: Any,
        output_shapes: Any = None,
        args: Sequence[TensorLike] | None = None,
    ) -> Dataset:
        """What `generator(*args)` yields. It runs only in this process."""
        specs = elements.declared_specs(output_types, output_shapes)
        return Dataset(generator_dataset(generator, specs, args or ()), specs)

    @staticmethod
    def range(*args: TensorLike) -> Dataset:
        """int64 numbers, with the arguments of Python's `range`."""
        if not 1 <= len(args) <= 3:
            raise ValueError(f"range takes from 1 to 3 arguments, but got {len(args)}")
        bounds = (0, *args, 1) if len(args) == 1 else (*args, 1)[:3]
        return _derived("RangeDataset", ComponentSpec(dtypes.int64, ()), *bounds)

    @staticmethod
    def zip(datasets: Any) -> Dataset:
        """Elements with the structure of `datasets`, until the shortest ends."""
        if isinstance(datasets, list):
            raise TypeError("zip takes a tuple or a dict of datasets, not a list")
        specs = map_leaves(lambda dataset: dataset.element_spec, datasets)
        return _derived("ZipDataset", specs, [each.handle for each in nest.flatten(datasets)])

    @staticmethod
    def list_files(
        file_pattern: TensorLike, shuffle: bool | None = None, seed: int | None = None
    ) -> Dataset:
        """The paths that match, shuffled unless `shuffle` is False."""
        paths = matching_files(file_pattern)
        count = array.size(paths, out_type=dtypes.int64)
        with control_dependencies([Assert(count > 0, ["no file matches", file_pattern])]):
            dataset = Dataset.from_tensor_slices(identity(paths))
        return dataset if shuffle is False else dataset.shuffle(count, seed)

    def map(
        self,
        map_func: Callable[..., Any],
        num_parallel_calls: TensorLike = None,
        deterministic: bool | None = None,
    ) -> Dataset:
        """`map_func` of each element, in order. The last two arguments are hints, and unused."""
        graph, captured, specs = elements.trace(
            map_func, self.element_spec, "map", elements.flatten_element
        )
        return _derived("MapDataset", specs, self.handle, captured, f=graph)

    def filter(self, predicate: Callable[..., Any]) -> Dataset:
        graph, captured, spec = elements.trace(
            predicate, self.element_spec, "filter", elements.flatten_element
        )
        if not isinstance(spec, ComponentSpec) or spec.dtype is not dtypes.bool or spec.shape:
            raise ValueError(f"the predicate must return one bool scalar, but returns {spec}")
        return self._transform("FilterDataset", captured, predicate=graph)

    def flat_map(self, map_func: Callable[..., Dataset]) -> Dataset:
        """The elements of each dataset that `map_func` gives, one dataset after another."""
        return self._map_to_datasets("FlatMapDataset", map_func)

    def interleave(
        self,
        map_func: Callable[..., Dataset],
        cycle_length: TensorLike = None,
        block_length: TensorLike = 1,
        num_parallel_calls: TensorLike = None,
    ) -> Dataset:
        """`flat_map`, taking `block_length` elements from `cycle_length` datasets in turn."""
        cycle = AUTOTUNE if cycle_length is None else cycle_length
        return self._map_to_datasets("InterleaveDataset", map_func, cycle, block_length)

    def batch(self, batch_size: TensorLike, drop_remainder: TensorLike = False) -> Dataset:
        size = _static_batch(batch_size, drop_remainder)
        specs = map_leaves(lambda spec: spec.batched(size), self.element_spec)
        return _derived("BatchDatasetV2", specs, self.handle, batch_size, drop_remainder)

    def padded_batch(
        self,
        batch_size: TensorLike,
        padded_shapes: Any = None,
        padding_values: Any = None,
        drop_remainder: TensorLike = False,
    ) -> Dataset:
        """Batches padded to `padded_shapes`, in which None or -1 means the largest in the batch."""
        targets = self.output_shapes if padded_shapes is None else padded_shapes
        padded = map_leaves(_padded_spec, self.element_spec, targets)
        if not isinstance(padding_values, tuple | dict):
            padding_values = map_leaves(lambda _, value=padding_values: value, padded)
        fills = nest.flatten(map_leaves(_padding_value, padded, padding_values))
        sizes = [[-1 if n is None else n for n in spec.shape] for spec in nest.flatten(padded)]
        size = _static_batch(batch_size, drop_remainder)
        specs = map_leaves(lambda spec: spec.batched(size), padded)
        known = flat_attrs(specs)["output_shapes"]
        inputs = self.handle, batch_size, sizes, fills, drop_remainder
        return Dataset(build_op("PaddedBatchDatasetV2", *inputs, output_shapes=known), specs)

    def unbatch(self) -> Dataset:
        return _derived(
            "UnbatchDataset", map_leaves(ComponentSpec.unbatched, self.element_spec), self.handle
        )

    def shuffle(
        self,
        buffer_size: TensorLike,
        seed: int | None = None,
        reshuffle_each_iteration: bool | None = None,
    ) -> Dataset:
        """Draws each element at random from a buffer of the next `buffer_size`."""
        seeds = (value or 0 for value in get_seed(seed))
        return self._transform(
            "ShuffleDataset", buffer_size, *seeds, reshuffle_each_iteration=reshuffle_each_iteration
        )

    def repeat(self, count: TensorLike = None) -> Dataset:
        """`count` times, or for ever."""
        return self._transform("RepeatDataset", -1 if count is None else count)

    def take(self, count: TensorLike) -> Dataset:
        return self._transform("TakeDataset", count)

    def skip(self, count: TensorLike) -> Dataset:
        return self._transform("SkipDataset", count)

    def shard(self, num_shards: TensorLike, index: TensorLike) -> Dataset:
        """Every `num_shards`-th element, from `index` on."""
        return self._transform("ShardDataset", num_shards, index)

    def prefetch(self, buffer_size: TensorLike) -> Dataset:
        """Makes up to `buffer_size` elements ahead, on another thread."""
        return self._transform("PrefetchDataset", AUTOTUNE if buffer_size is None else buffer_size)

    def cache(self, filename: str = "") -> Dataset:
        """Keeps the elements in memory after their first epoch."""
        if filename:
            raise ValueError("filename is not supported; cache() keeps the elements in memory")
        return self._transform("CacheDataset", "")

    def enumerate(self, start: TensorLike = 0) -> Dataset:
        return Dataset.zip((Dataset.range(start, dtypes.int64.max), self))

    def concatenate(self, dataset: Dataset) -> Dataset:
        if self.output_types != dataset.output_types:
            raise TypeError(
                f"cannot join datasets of {self.output_types} and {dataset.output_types}"
            )
        specs = map_leaves(
            lambda a, b: replace(a, shape=shapes.relax(a.shape, b.shape)),
            self.element_spec,
            dataset.element_spec,
        )
        return _derived("ConcatenateDataset", specs, self.handle, dataset.handle)

    def apply(self, transformation_func: Callable[[Dataset], Dataset]) -> Dataset:
        return transformation_func(self)

    def make_one_shot_iterator(self) -> Iterator:
        return make_one_shot_iterator(self)

    def make_initializable_iterator(self, shared_name: str | None = None) -> Iterator:
        return make_initializable_iterator(self, shared_name)

    def _transform(self, op_type: str, *inputs: Any, **attrs: Any) -> Dataset:
        return _derived(op_type, self.element_spec, self.handle, *inputs, **attrs)

    def _map_to_datasets(
        self, op_type: str, map_func: Callable[..., Dataset], *inputs: Any
    ) -> Dataset:
        def flatten(dataset: Any) -> tuple[list[Tensor], Any]:
            if not isinstance(dataset, Dataset):
                raise TypeError(f"map_func must return a Dataset, but returned {dataset!r}")
            return [dataset.handle], dataset.element_spec

        graph, captured, specs = elements.trace(map_func, self.element_spec, "expand", flatten)
        return _derived(op_type, specs, self.handle, captured, *inputs, f=graph)

    def __iter__(self) -> NoReturn:
        raise RuntimeError(
            "a dataset is read in a session; run make_one_shot_iterator().get_next()"
        )

    def __repr__(self) -> str:
        return f"<Dataset shapes: {self.output_shapes}, types: {self.output_types}>"


def _derived(op_type: str, specs: Any, *inputs: Any, **attrs: Any) -> Dataset:
    return Dataset(build_op(op_type, *inputs, **flat_attrs(specs), **attrs), specs)


def _source(op_type: str, element: Any, specs: Any) -> Dataset:
    known = flat_attrs(specs)["output_shapes"]
    return Dataset(build_op(op_type, elements.pack(element), output_shapes=known), specs)


def _static_batch(size: TensorLike, drop_remainder: TensorLike) -> int | None:
    known = get_static_value(size) if get_static_value(drop_remainder) else None
    return None if known is None else int(known)


def _padded_spec(spec: ComponentSpec, target: Any) -> ComponentSpec:
    if is_tensor(target):
        target = get_static_value(target)
    if not isinstance(target, TensorShape | None):
        target = [None if size is None or size == -1 else size for size in target]
    shape = TensorShape(target).static
    if spec.is_sparse or shape is None or len(spec.shape or shape) != len(shape):
        kind = (
            "a SparseTensor" if spec.is_sparse else f"a tensor of shape {shapes.show(spec.shape)}"
        )
        raise ValueError(
            f"cannot pad {kind} to {shapes.show(shape)}; give padded_shapes of its rank"
        )
    return replace(spec, shape=shape)


def _padding_value(spec: ComponentSpec, value: Any) -> Tensor:
    zero = "" if spec.dtype is dtypes.string else spec.dtype.numpy.type(0)
    return convert_to_tensor(zero if value is None else value, spec.dtype)
