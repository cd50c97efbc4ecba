"""Elementwise arithmetic on two or more tensors, which broadcast against each other."""

from collections.abc import Iterable
from typing import Any

from tfmini.framework.build import (
    TensorLike,
    build_op,
    convert_to_tensor,
    convert_together,
    op_scope,
)
from tfmini.framework.gradient_rules import gradient, no_gradient
from tfmini.framework.indexed_slices import IndexedSlices
from tfmini.framework.tensor import Operation, Tensor
from tfmini.framework.tensor_shape import TensorShape
from tfmini.ops.dense import array
from tfmini.ops.dense.casts import cast
from tfmini.ops.dense.complex_numbers import conj
from tfmini.ops.dense.factories import binary, on_values
from tfmini.ops.dense.logic import equal, not_equal, where_v2
from tfmini.ops.dense.unary import log, log1p, square
from tfmini_core import dtypes, shapes

__all__ = [
    "accumulate_n", "add", "add_n", "atan2", "clip_by_value", "div", "div_no_nan", "divide",
    "floor_div", "floordiv", "floormod", "maximum", "minimum", "mod", "multiply", "pow", "realdiv",
    "scalar_mul", "squared_difference", "subtract", "truediv", "truncatediv", "truncatemod",
]  # fmt: skip

Pair = tuple[Tensor, Tensor]

subtract = binary("subtract", "Sub", "`x - y`.")
multiply = binary("multiply", "Mul", "`x * y`.")
realdiv = binary("realdiv", "RealDiv", "`x / y`, for floats.")
floor_div = binary("floor_div", "FloorDiv", "`x / y`, rounded down.")
floordiv = binary("floordiv", "FloorDiv", "`x // y`: the quotient, rounded down.", "floordiv")
floormod = mod = binary("floormod", "FloorMod", "`x % y`, which has the sign of `y`.")
truncatediv = binary("truncatediv", "TruncateDiv", "`x / y`, rounded toward zero.")
truncatemod = binary("truncatemod", "TruncateMod", "The remainder, which has the sign of `x`.")
div_no_nan = binary("div_no_nan", "DivNoNan", "`x / y`, but 0 where `y` is 0.", "div_no_nan")
multiply_no_nan = binary(
    "multiply_no_nan", "MulNoNan", "`x * y`, but 0 where `y` is 0.", "multiply_no_nan"
)
xdivy = binary("xdivy", "Xdivy", "`x / y`, but 0 where `x` is 0.")
xlogy = binary("xlogy", "Xlogy", "`x * log(y)`, but 0 where `x` is 0.")
xlog1py = binary("xlog1py", "Xlog1py", "`x * log1p(y)`, but 0 where `x` is 0.")
maximum = binary("maximum", "Maximum", "The larger of each pair.")
minimum = binary("minimum", "Minimum", "The smaller of each pair.")
squared_difference = binary("squared_difference", "SquaredDifference", "`(x - y) ** 2`.")

no_gradient("FloorDiv", "TruncateDiv")


def add(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """`x + y`. Strings are joined."""
    with op_scope(name, "Add", [x, y]) as scope:
        x, y = convert_together(x=x, y=y)
        return build_op("Add" if x.dtype.base_dtype is dtypes.string else "AddV2", x, y, name=scope)


@gradient("Add", "AddV2", broadcasts=True)
def _add_grad(op: Operation, g: Tensor) -> Pair:
    return g, g


@gradient("Sub", broadcasts=True)
def _subtract_grad(op: Operation, g: Tensor) -> Pair:
    return g, -g


@gradient("Mul", broadcasts=True)
def _multiply_grad(op: Operation, g: Tensor) -> Pair:
    x, y = map(conj, op.inputs)
    return g * y, g * x


@gradient("MulNoNan", broadcasts=True)
def _multiply_no_nan_grad(op: Operation, g: Tensor) -> Pair:
    x, y = map(conj, op.inputs)
    return multiply_no_nan(g, y), multiply_no_nan(x, g)


@gradient("SquaredDifference", broadcasts=True)
def _squared_difference_grad(op: Operation, g: Tensor) -> Pair:
    x, y = op.inputs
    dx = g * ((x - y) * 2)
    return dx, -dx


def truediv(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """`x / y`. Integers become floats first: float32 up to 16 bits, and float64 beyond."""
    with op_scope(name, "truediv", [x, y]) as scope:
        x, y = convert_together(x=x, y=y)
        if x.dtype.is_integer and x.dtype.base_dtype is y.dtype.base_dtype:
            dtype = dtypes.float32 if x.dtype.size <= 2 else dtypes.float64
            x, y = cast(x, dtype), cast(y, dtype)
        return realdiv(x, y, scope)


divide = truediv


def div(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """Python 2's division: `x // y` for integers, and `x / y` for floats."""
    with op_scope(name, "div", [x, y]) as scope:
        x, y = convert_together(x=x, y=y)
        return (floor_div if x.dtype.is_integer else realdiv)(x, y, scope)


@gradient("RealDiv", "Div", "DivNoNan", broadcasts=True)
def _divide_grad(op: Operation, g: Tensor) -> Pair:
    y, quotient = conj(op.inputs[1]), conj(op.outputs[0])
    return build_op(op.type, g, y), g * build_op(op.type, -quotient, y)


@gradient("FloorMod", broadcasts=True)
def _floormod_grad(op: Operation, g: Tensor) -> Pair:
    x, y = op.inputs
    return g, g * -floor_div(x, y)


@gradient("Mod", "TruncateMod", broadcasts=True)
def _truncatemod_grad(op: Operation, g: Tensor) -> Pair:
    x, y = op.inputs
    return g, g * -truncatediv(x, y)


@gradient("Xdivy", broadcasts=True)
def _xdivy_grad(op: Operation, g: Tensor) -> Pair:
    x, y = map(conj, op.inputs)
    return g * xdivy(cast(not_equal(x, 0), x.dtype), y), g * xdivy(-x, square(y))


@gradient("Xlogy", "Xlog1py", broadcasts=True)
def _xlogy_grad(op: Operation, g: Tensor) -> Pair:
    x, y = map(conj, op.inputs)
    if op.type == "Xlogy":
        return g * log(y), g * xdivy(x, y)
    return g * log1p(y), g * xdivy(x, y + 1)


def pow(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """`x ** y`."""
    with op_scope(name, "Pow", [x, y]) as scope:
        return build_op("Pow", *convert_together(x=x, y=y), name=scope)


def _literal_exponent(op: Operation) -> Any:
    """The exponent if it was a Python number, which no caller can feed or ask a gradient for."""
    y = op.inputs[1]
    written = y.op.type == "Const" and y.op.name == f"{op.name}/y" and y.static_shape == ()
    return y.op.attrs["value"].item() if written else None


@gradient("Pow", broadcasts=True)
def _pow_grad(op: Operation, g: Tensor) -> tuple[Tensor, Tensor | None]:
    x, y, power = map(conj, (*op.inputs, *op.outputs))
    exponent = _literal_exponent(op)
    if exponent == 0:
        return array.zeros_like(g), None
    if exponent is not None:
        lowered = x if exponent == 2 else square(x) if exponent == 3 else pow(x, exponent - 1)
        return g * (y * lowered), None
    # At x = 0 both derivatives are finite, where the plain formulas would multiply 0 by infinity.
    base = where_v2(equal(x, 0) & equal(y, 0), 1, x)
    has_log = not_equal(x, 0) if x.dtype.is_complex else x > 0
    return g * y * pow(base, y - 1), g * power * log(where_v2(has_log, x, 1))


def atan2(y: TensorLike, x: TensorLike, name: str | None = None) -> Tensor:
    """The angle of the point (x, y), in [-pi, pi]."""
    return build_op("Atan2", y, x, name=name)


@gradient("Atan2", broadcasts=True)
def _atan2_grad(op: Operation, g: Tensor) -> Pair:
    y, x = op.inputs
    scaled = g / (square(x) + square(y))
    return x * scaled, -y * scaled


@gradient("Maximum", "Minimum", broadcasts=True)
def _extreme_grad(op: Operation, g: Tensor) -> Pair:
    x, y = op.inputs
    chose_x = x >= y if op.type == "Maximum" else x <= y  # a tie sends all of the gradient to x
    return where_v2(chose_x, g, 0), where_v2(chose_x, 0, g)


def clip_by_value(
    t: TensorLike, clip_value_min: TensorLike, clip_value_max: TensorLike, name: str | None = None
) -> Tensor:
    """`t` held between two bounds. An IndexedSlices has its rows clipped, and stays sparse."""
    with op_scope(name, "clip_by_value", [t, clip_value_min, clip_value_max]) as scope:

        def clip(values: TensorLike) -> Tensor:
            x = convert_to_tensor(values, name="t")
            clipped = maximum(minimum(x, clip_value_max), clip_value_min, scope)
            shapes.merge(
                x.static_shape, clipped.static_shape, "the shapes before and after clipping"
            )
            return clipped

        result: Tensor = on_values(t, clip)
        return result


@gradient("ClipByValue", broadcasts=True)
def _clip_grad(op: Operation, g: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    x, low, high = op.inputs
    below, above = x < low, x > high
    return where_v2(below | above, 0, g), where_v2(below, g, 0), where_v2(above, g, 0)


def scalar_mul(scalar: TensorLike, x: TensorLike, name: str | None = None) -> Tensor:
    """`scalar * x`. An IndexedSlices stays sparse."""
    with op_scope(name, "Mul", [scalar, x]) as scope:

        def scale(values: TensorLike) -> Tensor:
            tensor, factor = convert_together(y=values, x=scalar)
            shapes.with_rank(factor.static_shape, 0, "the shape of `scalar`")
            return multiply(factor, tensor, scope)

        result: Tensor = on_values(x, scale)
        return result


def add_n(inputs: Iterable[TensorLike], name: str | None = None) -> Tensor:
    """The sum of tensors that all have one shape."""
    terms = [] if isinstance(inputs, Tensor) else list(inputs)
    if not terms:
        raise ValueError(f"add_n needs a list of one or more tensors, but was given {inputs!r}")
    if len(terms) > 1:
        return build_op("AddN", terms, name=name)
    return build_op("Identity", terms[0], name=name) if name else convert_to_tensor(terms[0])


@gradient("AddN", takes_slices=True)
def _add_n_grad(op: Operation, g: Tensor | IndexedSlices) -> list[Tensor | IndexedSlices]:
    return [g] * len(op.inputs)


def accumulate_n(
    inputs: Iterable[TensorLike],
    shape: Any = None,
    tensor_dtype: Any = None,
    name: str | None = None,
) -> Tensor:
    """`add_n`, with an optional check of the shape and the dtype."""
    total = add_n(inputs, name)
    if tensor_dtype is not None and total.dtype.base_dtype != tensor_dtype:
        raise TypeError(f"tensor_dtype is {tensor_dtype!r}, but the inputs are {total.dtype.name}")
    total.set_shape(TensorShape(shape))
    return total
