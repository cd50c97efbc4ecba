"""Matrix products."""

from tfmini.framework.build import TensorLike, build_op, convert_together, op_scope
from tfmini.framework.gradient_rules import gradient
from tfmini.framework.tensor import Operation, Tensor
from tfmini.ops.dense.complex_numbers import conj

__all__ = ["matmul"]


def matmul(
    a: TensorLike,
    b: TensorLike,
    transpose_a: bool = False,
    transpose_b: bool = False,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    name: str | None = None,
) -> Tensor:
    """The matrix product. Dimensions before the last two are a batch, and broadcast.

    `a_is_sparse` and `b_is_sparse` are hints about speed, and change nothing.
    """
    if (transpose_a and adjoint_a) or (transpose_b and adjoint_b):
        raise ValueError("a matrix can be transposed or adjointed, but not both; choose one")
    flip_a, flip_b = bool(transpose_a or adjoint_a), bool(transpose_b or adjoint_b)
    with op_scope(name, "MatMul", [a, b]) as scope:
        a, b = convert_together(a=a, b=b)
        # MatMul's flags only transpose, while the batched op's also conjugate.
        if all(x.static_shape is not None and len(x.static_shape) <= 2 for x in (a, b)):
            a, b = conj(a) if adjoint_a else a, conj(b) if adjoint_b else b
            return build_op("MatMul", a, b, transpose_a=flip_a, transpose_b=flip_b, name=scope)
        a, b = conj(a) if transpose_a else a, conj(b) if transpose_b else b
        return build_op("BatchMatMulV2", a, b, adj_x=flip_a, adj_y=flip_b, name=scope)


@gradient("MatMul")
def _matmul_grad(op: Operation, g: Tensor) -> tuple[Tensor, Tensor]:
    a, b = map(conj, op.inputs)
    flip_a, flip_b = op.attrs["transpose_a"], op.attrs["transpose_b"]

    def product(x: Tensor, y: Tensor, flip_x: bool, flip_y: bool) -> Tensor:
        return build_op("MatMul", x, y, transpose_a=flip_x, transpose_b=flip_y)

    return (
        product(b, g, flip_b, True) if flip_a else product(g, b, False, not flip_b),
        product(g, a, True, flip_a) if flip_b else product(a, g, not flip_a, False),
    )


@gradient("BatchMatMul", "BatchMatMulV2", broadcasts=True)
def _batch_matmul_grad(op: Operation, g: Tensor) -> tuple[Tensor, Tensor]:
    a, b = op.inputs
    flip_a, flip_b = op.attrs["adj_x"], op.attrs["adj_y"]

    def product(x: Tensor, y: Tensor, flip_x: bool, flip_y: bool) -> Tensor:
        return matmul(x, y, adjoint_a=flip_x, adjoint_b=flip_y)

    return (
        product(b, g, flip_b, True) if flip_a else product(g, b, False, not flip_b),
        product(g, a, True, flip_a) if flip_b else product(a, g, not flip_a, False),
    )
