"""Running sums and products along an axis."""

from typing import Protocol

from tfmini.framework.build import TensorLike, build_op
from tfmini.framework.gradient_rules import gradient
from tfmini.framework.tensor import Operation, Tensor
from tfmini.ops.dense.arithmetic import div_no_nan, maximum
from tfmini.ops.dense.casts import cast
from tfmini.ops.dense.complex_numbers import conj
from tfmini.ops.dense.factories import described
from tfmini.ops.dense.logic import equal, where_v2
from tfmini.ops.dense.unary import exp, log
from tfmini_core import dtypes

__all__ = ["cumprod", "cumsum"]


class ScanFn(Protocol):
    def __call__(
        self,
        x: TensorLike,
        axis: TensorLike = 0,
        exclusive: bool = False,
        reverse: bool = False,
        name: str | None = None,
    ) -> Tensor: ...


def _scan(public_name: str, op_type: str, what: str) -> ScanFn:
    def scan(
        x: TensorLike,
        axis: TensorLike = 0,
        exclusive: bool = False,
        reverse: bool = False,
        name: str | None = None,
    ) -> Tensor:
        return build_op(op_type, x, axis, exclusive=exclusive, reverse=reverse, name=name)

    doc = f"The running {what}. `exclusive` leaves each element out of its own result."
    return described(scan, public_name, doc)


cumsum = _scan("cumsum", "Cumsum", "sum")
cumprod = _scan("cumprod", "Cumprod", "product")
cumulative_logsumexp = _scan("cumulative_logsumexp", "CumulativeLogsumexp", "`log(sum(exp(x)))`")


def _backward(op: Operation, scan: ScanFn, values: Tensor) -> Tensor:
    """For each input, a scan over the outputs that it went into."""
    return scan(values, op.inputs[1], op.attrs["exclusive"], not op.attrs["reverse"])


@gradient("Cumsum")
def _cumsum_grad(op: Operation, g: Tensor) -> tuple[Tensor, None]:
    return _backward(op, cumsum, g), None


@gradient("Cumprod")
def _cumprod_grad(op: Operation, g: Tensor) -> tuple[Tensor, None]:
    x, axis = conj(op.inputs[0]), op.inputs[1]
    usual = div_no_nan(_backward(op, cumsum, g * conj(op.outputs[0])), x)
    # Dividing fails at a zero. Only a row's first zero has a slope: the products with it left out.
    zero, reverse = equal(x, 0), op.attrs["reverse"]
    first_zero = zero & equal(cumsum(cast(zero, dtypes.int32), axis, reverse=reverse), 1)
    without = cumprod(where_v2(first_zero, 1, x), axis, op.attrs["exclusive"], reverse)
    return where_v2(first_zero, _backward(op, cumsum, g * without), usual), None


@gradient("CumulativeLogsumexp")
def _cumulative_logsumexp_grad(op: Operation, g: Tensor) -> tuple[Tensor, None]:
    x, lowest = op.inputs[0], g.dtype.min

    # Logarithms need positive values, so the two signs of `g` are handled apart.
    def part(weights: Tensor) -> Tensor:
        logs = where_v2(weights > 0, log(maximum(weights, 0)) - op.outputs[0], lowest)
        return exp(x + _backward(op, cumulative_logsumexp, logs))

    return part(g) - part(-g), None
