"""Complex numbers and their parts. Gradients call `conj` freely: it adds no op for a real."""

from tfmini.framework.build import (
    TensorLike,
    build_op,
    convert_to_tensor,
    convert_together,
    op_scope,
)
from tfmini.framework.gradient_rules import gradient
from tfmini.framework.tensor import Operation, Tensor
from tfmini.ops.dense import array
from tfmini_core import dtypes

__all__ = ["angle", "complex", "conj", "imag", "real"]


def complex(real: TensorLike, imag: TensorLike, name: str | None = None) -> Tensor:
    """`real + imag * 1j`."""
    with op_scope(name, "Complex", [real, imag]) as scope:
        real, imag = convert_together(real=real, imag=imag)
        wide = real.dtype.base_dtype is dtypes.float64
        dtype = dtypes.complex128 if wide else dtypes.complex64
        return build_op("Complex", real, imag, Tout=dtype, name=scope)


@gradient("Complex", broadcasts=True)
def _complex_grad(op: Operation, g: Tensor) -> tuple[Tensor, Tensor]:
    return real(g), imag(g)


def conj(x: TensorLike, name: str | None = None) -> Tensor:
    """The complex conjugate. A real tensor is returned as it is."""
    x = convert_to_tensor(x, name="x")
    tensor: Tensor = build_op("Conj", x, name=name) if x.dtype.is_complex else x
    return tensor


@gradient("Conj")
def _conj_grad(op: Operation, g: Tensor) -> Tensor:
    return conj(g)


def real(input: TensorLike, name: str | None = None) -> Tensor:
    """The real part."""
    with op_scope(name, "Real", [input]) as scope:
        z = convert_to_tensor(input, name="input")
        return build_op("Real", z, Tout=z.dtype.real_dtype, name=scope) if z.dtype.is_complex else z


@gradient("Real")
def _real_grad(op: Operation, g: Tensor) -> Tensor:
    return complex(g, 0)


def imag(input: TensorLike, name: str | None = None) -> Tensor:
    """The imaginary part."""
    with op_scope(name, "Imag", [input]) as scope:
        z = convert_to_tensor(input, name="input")
        if not z.dtype.is_complex:
            return array.zeros_like(z)
        return build_op("Imag", z, Tout=z.dtype.real_dtype, name=scope)


@gradient("Imag")
def _imag_grad(op: Operation, g: Tensor) -> Tensor:
    return complex(0, g)


def angle(input: TensorLike, name: str | None = None) -> Tensor:
    """The argument, in [-pi, pi]."""
    with op_scope(name, "Angle", [input]) as scope:
        z = convert_to_tensor(input, name="input")
        if not z.dtype.is_complex:
            return build_op("Atan2", 0, z, name=scope)
        return build_op("Angle", z, Tout=z.dtype.real_dtype, name=scope)


@gradient("Angle")
def _angle_grad(op: Operation, g: Tensor) -> Tensor:
    return complex(0, g) / conj(op.inputs[0])


@gradient("ComplexAbs")
def _complex_abs_grad(op: Operation, g: Tensor) -> Tensor:
    return build_op("DivNoNan", complex(g, 0) * op.inputs[0], complex(op.outputs[0], 0))
