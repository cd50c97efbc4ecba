"""Ops on strings, which are bytes."""

import functools

from tfmini_core import dtypes, shapes
from tfmini_core.attrs import Attr, one_of
from tfmini_core.dtypes import INDICES, NUMBERS, DType
from tfmini_core.ops.reductions import reduced_shape
from tfmini_core.schema import ShapeContext, define, same_shape
from tfmini_core.shapes import Shape

_UNIT = one_of("BYTE", "UTF8_CHAR", default="BYTE")
_MAP = "input: string -> output: string"
_SPLIT = "-> indices: int64, values: string, shape: int64"


def _buckets(c: ShapeContext) -> Shape:
    if c.attrs["num_buckets"] < 1:
        raise ValueError(f"num_buckets must be at least 1, but is {c.attrs['num_buckets']}")
    return c.inputs[0]


def _with_scalar_arguments(c: ShapeContext) -> Shape:
    for argument in c.inputs[1:]:
        shapes.with_rank(argument, 0, "the shape of a pattern, a rewrite or a separator")
    return c.inputs[0]


def _join(c: ShapeContext) -> Shape:
    """Scalars go with anything, and the rest must agree."""
    shaped = [shape for shape in c.inputs if shape != ()]
    return functools.reduce(shapes.merge, shaped) if shaped else ()


def _split(c: ShapeContext) -> list[Shape]:
    shapes.with_rank(_with_scalar_arguments(c), 1, "the shape of the strings to split")
    return [(None, 2), (None,), (2,)]


def _substr(c: ShapeContext) -> Shape:
    strings, position, length = c.inputs
    return shapes.broadcast(strings, shapes.merge(position, length, "the shapes of pos and len"))


define(
    "StringToHashBucket", "string_tensor: string -> output: int64", _buckets, {"num_buckets": int}
)
define("StringToHashBucketFast", "input: string -> output: int64", _buckets, {"num_buckets": int})
define(
    "StringToHashBucketStrong",
    "input: string -> output: int64",
    _buckets,
    {"num_buckets": int, "key": list[int]},
)
define(
    "AsString",
    "input: T -> output: string",
    same_shape,
    {
        "T": NUMBERS | {dtypes.bool, dtypes.string},
        "precision": -1,
        "scientific": False,
        "shortest": False,
        "width": -1,
        "fill": "",
    },
)
_PARSED = INDICES | {dtypes.float32, dtypes.float64, dtypes.uint32, dtypes.uint64}
define(
    "StringToNumber",
    "string_tensor: string -> output: out_type",
    same_shape,
    {"out_type": Attr(DType, dtypes.float32, _PARSED)},
)
define("StringJoin", "inputs: N*string -> output: string", _join, {"separator": ""})
define(
    "ReduceJoin",
    "inputs: string, reduction_indices: int32 -> output: string",
    reduced_shape,
    {"keep_dims": False, "separator": ""},
)
define("StringSplit", f"input: string, delimiter: string {_SPLIT}", _split, {"skip_empty": True})
define("StringSplitV2", f"input: string, sep: string {_SPLIT}", _split, {"maxsplit": -1})
define(
    "Substr",
    "input: string, pos: T, len: T -> output: string",
    _substr,
    {"T": INDICES, "unit": _UNIT},
)
define(
    "RegexReplace",
    "input: string, pattern: string, rewrite: string -> output: string",
    _with_scalar_arguments,
    {"replace_global": True},
)
define(
    "StaticRegexReplace", _MAP, same_shape, {"pattern": str, "rewrite": str, "replace_global": True}
)
define("RegexFullMatch", "input: string, pattern: string -> output: bool", _with_scalar_arguments)
define("StaticRegexFullMatch", "input: string -> output: bool", same_shape, {"pattern": str})
define("StringLength", "input: string -> output: int32", same_shape, {"unit": _UNIT})
define("StringStrip", _MAP, same_shape)
define("StringLower", _MAP, same_shape, {"encoding": one_of("", "utf-8", default="")})
define("StringUpper", _MAP, same_shape, {"encoding": one_of("", "utf-8", default="")})
define("EncodeBase64", _MAP, same_shape, {"pad": False})
define("DecodeBase64", _MAP, same_shape)
