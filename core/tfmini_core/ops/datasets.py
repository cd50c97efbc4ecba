"""Datasets and iterators. A dataset op gives a recipe; only an iterator does any work."""

from typing import Any

from tfmini_core import dtypes
from tfmini_core.attrs import Attr
from tfmini_core.dtypes import DType
from tfmini_core.graph.ir import Graph
from tfmini_core.ops.queues import NAMED
from tfmini_core.schema import Effect, ShapeContext, Trait, define, scalar_shape
from tfmini_core.shapes import Shape, ShapeAttr

_SHAPES = {"output_shapes": Attr(list[ShapeAttr], ())}
_ELEMENT = {**_SHAPES, "output_types": Attr(list[DType], ())}
_INPUT = "input_dataset: variant"
_MAPPED = f"{_INPUT}, other_arguments: *Targuments"
_FILES = "filenames: string, compression_type: string, buffer_size: int64"


def _dataset(
    name: str,
    inputs: str,
    element: dict[str, Any] = _ELEMENT,
    file_input: int | None = None,
    **attrs: Any,
) -> None:
    signature, attrs = f"{inputs} -> handle: variant", element | attrs
    define(name, signature, scalar_shape, attrs, Effect.STATEFUL, file_input=file_input)


def _element(c: ShapeContext) -> Shape | list[Shape]:
    known: list[Shape] = [shape.dims for shape in c.attrs["output_shapes"]]
    return known if len(known) == len(c.attrs["output_types"]) else None


def _stacked_sparse(c: ShapeContext) -> list[Shape]:
    return [(None, None), (None,), (None,)]


_dataset("TensorDataset", "components: *Toutput_types", _SHAPES)
_dataset("TensorSliceDataset", "components: *Toutput_types", _SHAPES)
_dataset("RangeDataset", "start: int64, stop: int64, step: int64")
_dataset("TextLineDataset", _FILES, {}, file_input=0)
_dataset("TFRecordDataset", _FILES, {}, file_input=0)
_dataset(
    "FixedLengthRecordDatasetV2",
    "filenames: string, header_bytes: int64, record_bytes: int64, footer_bytes: int64,"
    " buffer_size: int64, compression_type: string",
    {},
    file_input=0,
)
_dataset(
    "GeneratorDataset",
    "init_func_other_args: *Tinit_func_args, next_func_other_args: *Tnext_func_args,"
    " finalize_func_other_args: *Tfinalize_func_args",
    init_func=Graph,
    next_func=Graph,
    finalize_func=Graph,
)
_dataset("MapDataset", _MAPPED, f=Graph)
_dataset("ParallelMapDatasetV2", f"{_MAPPED}, num_parallel_calls: int64", f=Graph)
_dataset("FilterDataset", _MAPPED, predicate=Graph)
_dataset("FlatMapDataset", _MAPPED, f=Graph)
_dataset("InterleaveDataset", f"{_MAPPED}, cycle_length: int64, block_length: int64", f=Graph)
_dataset("BatchDatasetV2", f"{_INPUT}, batch_size: int64, drop_remainder: bool")
_dataset(
    "PaddedBatchDatasetV2",
    f"{_INPUT}, batch_size: int64, padded_shapes: N*int64, padding_values: *Toutput_types,"
    " drop_remainder: bool",
    _SHAPES,
)
_dataset("UnbatchDataset", _INPUT)
_dataset(
    "ShuffleDataset",
    f"{_INPUT}, buffer_size: int64, seed: int64, seed2: int64",
    reshuffle_each_iteration=True,
)
for _name in ("RepeatDataset", "TakeDataset", "SkipDataset"):
    _dataset(_name, f"{_INPUT}, count: int64")
_dataset("ShardDataset", f"{_INPUT}, num_shards: int64, index: int64")
_dataset("ZipDataset", "input_datasets: N*variant")
_dataset("ConcatenateDataset", f"{_INPUT}, another_dataset: variant")
_dataset("PrefetchDataset", f"{_INPUT}, buffer_size: int64")
_dataset("CacheDataset", f"{_INPUT}, filename: string")

define("IteratorV2", "-> handle: resource", scalar_shape, {**NAMED, **_ELEMENT}, Effect.HANDLE)
define(
    "OneShotIterator",
    "-> handle: resource",
    scalar_shape,
    {**NAMED, **_ELEMENT, "dataset_factory": Graph},
    Effect.HANDLE,
)
define(
    "MakeIterator", "dataset: variant, iterator: resource ->", scalar_shape, effect=Effect.STATEFUL
)
define(
    "IteratorGetNext",
    "iterator: resource -> components: *output_types",
    _element,
    _ELEMENT,
    Effect.STATEFUL,
    Trait.AWAITS_DATASET,
)
define(
    "IteratorToStringHandle",
    "resource_handle: resource -> string_handle: string",
    scalar_shape,
    effect=Effect.STATEFUL,
)
define(
    "IteratorFromStringHandleV2",
    "string_handle: string -> resource_handle: resource",
    scalar_shape,
    _ELEMENT,
    Effect.STATEFUL,
)

# Inside a dataset, a SparseTensor travels as one variant tensor of its three parts.
_VARIANT = Attr(DType, allowed=(dtypes.variant,))
define(
    "SerializeSparse",
    "sparse_indices: int64, sparse_values: T, sparse_shape: int64 -> serialized_sparse: out_type",
    lambda c: (3,),
    {"out_type": _VARIANT},
)
define(
    "DeserializeSparse",
    "serialized_sparse: Tserialized"
    " -> sparse_indices: int64, sparse_values: dtype, sparse_shape: int64",
    _stacked_sparse,
    {"Tserialized": _VARIANT},
)
