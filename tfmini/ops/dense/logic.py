"""Comparisons, boolean logic, and choosing by a condition."""

from tfmini.framework.build import TensorLike, build_op
from tfmini.framework.gradient_rules import gradient, no_gradient
from tfmini.framework.tensor import Operation, Tensor
from tfmini.ops.dense import array
from tfmini.ops.dense.factories import binary, unary
from tfmini_core import dtypes

__all__ = [
    "equal",
    "greater",
    "greater_equal",
    "is_finite",
    "is_inf",
    "is_nan",
    "less",
    "less_equal",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "not_equal",
    "where",
    "where_v2",
]

equal = binary("equal", "Equal", "`x == y`, for each element.")
not_equal = binary("not_equal", "NotEqual", "`x != y`, for each element.")
less = binary("less", "Less", "`x < y`, for each element.")
less_equal = binary("less_equal", "LessEqual", "`x <= y`, for each element.")
greater = binary("greater", "Greater", "`x > y`, for each element.")
greater_equal = binary("greater_equal", "GreaterEqual", "`x >= y`, for each element.")
logical_and = binary("logical_and", "LogicalAnd", "`x and y`, for each element.")
logical_or = binary("logical_or", "LogicalOr", "`x or y`, for each element.")
logical_not = unary("logical_not", "LogicalNot", "`not x`, for each element.")
is_nan = unary("is_nan", "IsNan", "Which elements are NaN.")
is_inf = unary("is_inf", "IsInf", "Which elements are infinite.")
is_finite = unary("is_finite", "IsFinite", "Which elements are neither NaN nor infinite.")

no_gradient("Equal", "NotEqual", "ApproximateEqual", "Less", "LessEqual", "Greater", "GreaterEqual")
no_gradient("LogicalAnd", "LogicalOr", "LogicalNot", "IsNan", "IsInf", "IsFinite")


def logical_xor(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """Where exactly one of two booleans is true."""
    return build_op("NotEqual", x, y, T=dtypes.bool, name=name or "LogicalXor")


def _choose(
    op_type: str, condition: TensorLike, x: TensorLike, y: TensorLike, name: str | None
) -> Tensor:
    if x is not None and y is not None:
        return build_op(op_type, condition, x, y, name=name)
    if x is not None or y is not None:
        raise ValueError("give both x and y to choose between them, or neither to get indices")
    return build_op("Where", condition, name=name)


def where(
    condition: TensorLike, x: TensorLike = None, y: TensorLike = None, name: str | None = None
) -> Tensor:
    """`x` where the condition holds and `y` elsewhere; with neither, the indices where it holds.

    `x` and `y` have one shape. A vector condition picks whole rows.
    """
    return _choose("Select", condition, x, y, name)


def where_v2(
    condition: TensorLike, x: TensorLike = None, y: TensorLike = None, name: str | None = None
) -> Tensor:
    """`where`, but all three arguments broadcast as NumPy's do."""
    return _choose("SelectV2", condition, x, y, name)


@gradient("Select")
def _select_grad(op: Operation, g: Tensor) -> tuple[None, Tensor, Tensor]:
    condition, zeros = op.inputs[0], array.zeros_like(g)
    return None, where(condition, g, zeros), where(condition, zeros, g)


@gradient("SelectV2", broadcasts=True)
def _select_v2_grad(op: Operation, g: Tensor) -> tuple[None, Tensor, Tensor]:
    condition = op.inputs[0]
    return None, where_v2(condition, g, 0), where_v2(condition, 0, g)
