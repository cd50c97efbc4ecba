"""Whole files, the parsers of records, and calls back into Python."""

from typing import Any

from tfmini_core import dtypes, shapes
from tfmini_core.attrs import Attr
from tfmini_core.dtypes import DType
from tfmini_core.schema import Effect, ShapeContext, Trait, define, unknown_shape
from tfmini_core.shapes import Shape, ShapeAttr

_FEATURE_TYPES = frozenset({dtypes.float32, dtypes.int64, dtypes.string})
_TYPES = Attr(list[DType], (), _FEATURE_TYPES)
_NO_RAGGED = Attr(list[DType], (), allowed=())
_SHAPES = Attr(list[ShapeAttr], ())


def _scalars(c: ShapeContext) -> Shape:
    for shape in c.inputs:
        shapes.with_rank(shape, 0, "the shape of each input")
    return ()


def _csv(c: ShapeContext) -> Shape:
    for shape in c.inputs[1:]:
        if shape is not None and (len(shape) > 1 or (shapes.product(shape) or 0) > 1):
            raise ValueError(
                f"a default must hold one value or none, but has shape {shapes.show(shape)}"
            )
    return c.inputs[0]


def _batch(c: ShapeContext) -> Shape:
    batch = c.inputs[0]
    if batch is not None and len(batch) > 1:
        raise ValueError(
            f"the records must be a scalar or a vector, but have shape {shapes.show(batch)}"
        )
    return batch


def _features(batch: Shape, types: Any, dense: Any, steps: Shape = ()) -> list[Shape]:
    """The outputs for sparse features of these types, and then for dense ones of these shapes."""
    rows = shapes.concatenate(batch, steps)
    rank, count = None if rows is None else len(rows) + 1, len(types)
    sparse: list[Shape] = [*[(None, rank)] * count, *[(None,)] * count, *[(rank,)] * count]
    return sparse + [shapes.concatenate(rows, each.dims) for each in dense]


def _example(c: ShapeContext) -> list[Shape]:
    return _features(_batch(c), c.attrs["sparse_types"], c.attrs["dense_shapes"])


def _sequence_example(c: ShapeContext) -> list[Shape]:
    batch, attrs = _batch(c), c.attrs
    lists = attrs["feature_list_dense_shapes"]
    return [
        *_features(batch, attrs["context_sparse_types"], attrs["context_dense_shapes"]),
        *_features(batch, attrs["feature_list_sparse_types"], lists, (None,)),
        *[batch] * len(lists),
    ]


define(
    "ReadFile", "filename: string -> contents: string", _scalars, {}, Effect.STATEFUL, file_input=0
)
define(
    "WriteFile",
    "filename: string, contents: string ->",
    _scalars,
    {},
    Effect.STATEFUL,
    Trait.WRITES_FILES,
)
define(
    "MatchingFiles",
    "pattern: string -> filenames: string",
    lambda c: (None,),
    effect=Effect.STATEFUL,
    file_input=0,
)
define(
    "DecodeCSV",
    "records: string, record_defaults: *OUT_TYPE -> output: *OUT_TYPE",
    _csv,
    {
        "OUT_TYPE": Attr(list[DType], allowed=_FEATURE_TYPES | {dtypes.float64, dtypes.int32}),
        "field_delim": ",",
        "use_quote_delim": True,
        "na_value": "",
        "select_cols": Attr(list[int], ()),
    },
)
define(
    "DecodeRaw",
    "bytes: string -> output: out_type",
    lambda c: shapes.concatenate(c.inputs[0], (None,)),
    {"out_type": dtypes.NUMBERS | {dtypes.bool}, "little_endian": True},
)
define(
    "ParseExampleV2",
    "serialized: string, names: string, sparse_keys: string, dense_keys: string,"
    " ragged_keys: string, dense_defaults: *Tdense"
    " -> sparse_indices: num_sparse*int64, sparse_values: *sparse_types,"
    " sparse_shapes: num_sparse*int64, dense_values: *Tdense,"
    " ragged_values: *ragged_value_types, ragged_row_splits: *ragged_split_types",
    _example,
    {
        "Tdense": _TYPES,
        "sparse_types": _TYPES,
        "ragged_value_types": _NO_RAGGED,
        "ragged_split_types": _NO_RAGGED,
        "dense_shapes": _SHAPES,
    },
)
define(
    "ParseSequenceExampleV2",
    "serialized: string, debug_name: string, context_sparse_keys: string,"
    " context_dense_keys: string, context_ragged_keys: string, feature_list_sparse_keys: string,"
    " feature_list_dense_keys: string, feature_list_ragged_keys: string,"
    " feature_list_dense_missing_assumed_empty: bool, context_dense_defaults: *Tcontext_dense"
    " -> context_sparse_indices: Ncontext_sparse*int64,"
    " context_sparse_values: *context_sparse_types, context_sparse_shapes: Ncontext_sparse*int64,"
    " context_dense_values: *Tcontext_dense, context_ragged_values: *context_ragged_value_types,"
    " context_ragged_row_splits: *context_ragged_split_types,"
    " feature_list_sparse_indices: Nfeature_list_sparse*int64,"
    " feature_list_sparse_values: *feature_list_sparse_types,"
    " feature_list_sparse_shapes: Nfeature_list_sparse*int64,"
    " feature_list_dense_values: *feature_list_dense_types,"
    " feature_list_dense_lengths: Nfeature_list_dense*int64,"
    " feature_list_ragged_values: *feature_list_ragged_value_types,"
    " feature_list_ragged_outer_splits: *feature_list_ragged_split_types,"
    " feature_list_ragged_inner_splits: *feature_list_ragged_split_types",
    _sequence_example,
    {
        **dict.fromkeys(("Ncontext_sparse", "Nfeature_list_sparse", "Nfeature_list_dense"), 0),
        **dict.fromkeys(("Tcontext_dense", "feature_list_dense_types"), _TYPES),
        **{f"{part}_sparse_types": _TYPES for part in ("context", "feature_list")},
        **{f"{part}_dense_shapes": _SHAPES for part in ("context", "feature_list")},
        **{
            f"{part}_ragged_{kind}_types": _NO_RAGGED
            for part in ("context", "feature_list")
            for kind in ("value", "split")
        },
    },
)
# Even a stateless one is never folded: the master may be in another process.
for _name in ("PyFunc", "PyFuncStateless"):
    define(
        _name,
        "input: *Tin -> output: *Tout",
        unknown_shape,
        {"token": str},
        Effect.STATEFUL,
        Trait.CALLS_PYTHON,
    )
