"""The `assert_*` family. A check that is known to fail does so at once, while it is built."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from tfmini.framework.build import (
    TensorLike,
    build_op,
    convert_to_tensor,
    convert_together,
    is_tensor,
    op_scope,
)
from tfmini.framework.static_value import get_static_value
from tfmini.framework.tensor import Operation, Tensor
from tfmini.ops.basic import no_op
from tfmini.ops.debugging.checks import Assert
from tfmini_core import dtypes
from tfmini_core.dtypes import DType, as_dtype
from tfmini_core.errors import InvalidArgumentError

__all__ = [
    "assert_equal",
    "assert_greater",
    "assert_greater_equal",
    "assert_integer",
    "assert_less",
    "assert_less_equal",
    "assert_near",
    "assert_negative",
    "assert_non_negative",
    "assert_non_positive",
    "assert_none_equal",
    "assert_positive",
    "assert_proper_iterable",
    "assert_rank",
    "assert_rank_at_least",
    "assert_rank_in",
    "assert_same_float_dtype",
    "assert_scalar",
    "assert_type",
    "is_non_decreasing",
    "is_numeric_tensor",
    "is_strictly_increasing",
]

Data = Sequence[Any] | None

_RELATIONS: dict[str, tuple[str, np.ufunc]] = {
    "==": ("Equal", np.equal),
    "!=": ("NotEqual", np.not_equal),
    "<": ("Less", np.less),
    "<=": ("LessEqual", np.less_equal),
    ">": ("Greater", np.greater),
    ">=": ("GreaterEqual", np.greater_equal),
}


def _all(holds: Tensor) -> Tensor:
    return build_op("All", build_op("Reshape", holds, [-1]), 0)


def _prefix(message: str | None) -> str:
    return f"{message}: " if message else ""


def _shown(claim: str, message: str | None, **tensors: Tensor) -> list[Any]:
    parts: list[Any] = [message] if message is not None else []
    parts.append(f"Condition {claim} did not hold element-wise:")
    for label, tensor in tensors.items():
        parts += [f"{label} ({tensor.name}) = ", tensor]
    return parts


def _compare(
    x: Tensor, relation: str, y: Tensor, data: Sequence[Any], summarize: int | None
) -> Operation:
    op_type, apply = _RELATIONS[relation]
    holds = build_op(op_type, x, y)
    known_x = get_static_value(x) if x.op.type == "Const" else None
    known_y = get_static_value(y) if y.op.type == "Const" else None
    if known_x is not None and known_y is not None and not np.all(apply(known_x, known_y)):
        values = (get_static_value(each) for each in data)
        raise InvalidArgumentError.of(" ".join(str(each) for each in values if each is not None))
    return Assert(_all(holds), data, summarize)


def _binary(function_name: str, relation: str) -> Callable[..., Operation]:
    def check(
        x: TensorLike,
        y: TensorLike,
        data: Data = None,
        summarize: int | None = None,
        message: str | None = None,
        name: str | None = None,
    ) -> Operation:
        with op_scope(name, function_name, [x, y]):
            x, y = convert_together(x=x, y=y)
            shown = _shown(f"x {relation} y", message, x=x, y=y) if data is None else data
            return _compare(x, relation, y, shown, summarize)

    check.__name__ = check.__qualname__ = function_name
    check.__doc__ = f"An op that fails unless `x {relation} y` for every pair of elements."
    return check


def _sign(function_name: str, relation: str) -> Callable[..., Operation]:
    def check(
        x: TensorLike,
        data: Data = None,
        summarize: int | None = None,
        message: str | None = None,
        name: str | None = None,
    ) -> Operation:
        with op_scope(name, function_name, [x]):
            x, zero = convert_together(x=x, zero=0)
            shown = _shown(f"x {relation} 0", message, x=x) if data is None else data
            return _compare(x, relation, zero, shown, summarize)

    check.__name__ = check.__qualname__ = function_name
    check.__doc__ = f"An op that fails unless `x {relation} 0` for every element."
    return check


assert_equal = _binary("assert_equal", "==")
assert_none_equal = _binary("assert_none_equal", "!=")
assert_less = _binary("assert_less", "<")
assert_less_equal = _binary("assert_less_equal", "<=")
assert_greater = _binary("assert_greater", ">")
assert_greater_equal = _binary("assert_greater_equal", ">=")
assert_positive = _sign("assert_positive", ">")
assert_negative = _sign("assert_negative", "<")
assert_non_negative = _sign("assert_non_negative", ">=")
assert_non_positive = _sign("assert_non_positive", "<=")


def assert_near(
    x: TensorLike,
    y: TensorLike,
    rtol: TensorLike = None,
    atol: TensorLike = None,
    data: Data = None,
    summarize: int | None = None,
    message: str | None = None,
    name: str | None = None,
) -> Operation:
    """An op that fails unless `|x - y| < atol + rtol * |y|`. Both default to ten epsilons."""
    with op_scope(name, "assert_near", [x, y]):
        x, y = convert_together(x=x, y=y)
        usual = 10 * np.finfo(x.dtype.numpy).eps
        allowed = abs(y) * (usual if rtol is None else rtol) + (usual if atol is None else atol)
        shown = _shown("x is near y", message, x=x, y=y) if data is None else data
        return Assert(_all(abs(x - y) < allowed), shown, summarize)


def _check_rank(
    x: TensorLike,
    relation: str,
    ranks: Iterable[TensorLike],
    data: Data,
    summarize: int | None,
    message: str | None,
) -> Operation:
    """Passes if the rank of `x` has this relation to any of `ranks`."""
    op_type, apply = _RELATIONS[relation]
    x = x if is_tensor(x) else convert_to_tensor(x, name="x")
    wanted = [convert_to_tensor(rank, name="rank") for rank in ranks]
    for rank in wanted:
        assert_type(rank, dtypes.int32)
        assert_scalar(rank)
    known = [get_static_value(rank) for rank in wanted]
    claim = f"{_prefix(message)}'{x.op.name}' must have rank {relation}"
    if x.shape.rank is not None and None not in known:
        if not apply(x.shape.rank, known).any():
            raise ValueError(f"{claim} {' or '.join(map(str, known))}, but has shape {x.shape}")
        return no_op("static_checks_determined_all_ok")
    shape = x.dense_shape if hasattr(x, "dense_shape") else build_op("Shape", x)
    holds = build_op("Any", build_op(op_type, build_op("Size", shape), wanted), 0)
    return Assert(
        holds, [claim, *wanted, "but has shape", shape] if data is None else data, summarize
    )


def assert_rank(
    x: TensorLike,
    rank: TensorLike,
    data: Data = None,
    summarize: int | None = None,
    message: str | None = None,
    name: str | None = None,
) -> Operation:
    """An op that fails unless `x` has this rank."""
    with op_scope(name, "assert_rank", [x]):
        return _check_rank(x, "==", [rank], data, summarize, message)


def assert_rank_at_least(
    x: TensorLike,
    rank: TensorLike,
    data: Data = None,
    summarize: int | None = None,
    message: str | None = None,
    name: str | None = None,
) -> Operation:
    """An op that fails unless `x` has this rank or more."""
    with op_scope(name, "assert_rank_at_least", [x]):
        return _check_rank(x, ">=", [rank], data, summarize, message)


def assert_rank_in(
    x: TensorLike,
    ranks: Iterable[TensorLike],
    data: Data = None,
    summarize: int | None = None,
    message: str | None = None,
    name: str | None = None,
) -> Operation:
    """An op that fails unless `x` has one of these ranks."""
    with op_scope(name, "assert_rank_in", [x]):
        return _check_rank(x, "==", ranks, data, summarize, message)


def assert_type(
    tensor: TensorLike, tf_type: Any, message: str | None = None, name: str | None = None
) -> Operation:
    """Raises TypeError unless `tensor` has this dtype."""
    return _check_dtype(tensor, as_dtype(tf_type).name, message, name or "assert_type")


def assert_integer(x: TensorLike, message: str | None = None, name: str | None = None) -> Operation:
    """Raises TypeError unless `x` has an integer dtype."""
    return _check_dtype(x, "integer", message, name or "assert_integer")


def _check_dtype(x: TensorLike, wanted: str, message: str | None, name: str) -> Operation:
    with op_scope(name, name, [x]):
        x = x if is_tensor(x) else convert_to_tensor(x, name="x")
        dtype = x.dtype.base_dtype
        if dtype.name != wanted and not (wanted == "integer" and dtype.is_integer):
            raise TypeError(f"{_prefix(message)}'{x.op.name}' must be {wanted}, not {dtype.name}")
        return no_op("statically_determined_correct_type")


def assert_scalar(
    tensor: TensorLike, name: str | None = None, message: str | None = None
) -> Tensor:
    """`tensor`, or ValueError unless it is known to be a scalar."""
    scalar = convert_to_tensor(tensor, name=name)
    if scalar.static_shape != ():
        raise ValueError(f"{_prefix(message)}'{scalar.name}' must be a scalar, not {scalar.shape}")
    return scalar


def assert_same_float_dtype(tensors: Iterable[Any] | None = None, dtype: Any = None) -> DType:
    """The one float dtype of `tensors` and `dtype`, by default float32, or else ValueError."""
    found = {each.dtype.base_dtype for each in tensors or () if each is not None}
    found = (found if dtype is None else found | {as_dtype(dtype)}) or {dtypes.float32}
    if len(found) > 1 or not all(each.is_floating for each in found):
        raise ValueError(f"expected one float dtype, but got {sorted(each.name for each in found)}")
    only: DType = found.pop()
    return only


def assert_proper_iterable(values: Any) -> None:
    """Raises TypeError unless `values` is a collection, and not one tensor, array or string."""
    is_single = is_tensor(values) or isinstance(values, np.ndarray | str | bytes)
    if is_single or not isinstance(values, Iterable):
        raise TypeError(f"expected a list or another iterable of values, but got {values!r}")


def is_numeric_tensor(tensor: Any) -> bool:
    """Whether this is a Tensor of numbers."""
    return isinstance(tensor, Tensor) and tensor.dtype.base_dtype in dtypes.NUMBERS


def _is_ordered(x: TensorLike, op_type: str, name: str) -> Tensor:
    with op_scope(name, name, [x]):
        flat = build_op("Reshape", x, [-1])
        return _all(build_op(op_type, flat[:-1], flat[1:]))


def is_non_decreasing(x: TensorLike, name: str | None = None) -> Tensor:
    """Whether no element, in row-major order, is less than the one before."""
    return _is_ordered(x, "LessEqual", name or "is_non_decreasing")


def is_strictly_increasing(x: TensorLike, name: str | None = None) -> Tensor:
    """Whether each element, in row-major order, is more than the one before."""
    return _is_ordered(x, "Less", name or "is_strictly_increasing")
