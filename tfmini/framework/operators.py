"""Python's operators, for everything that stands for a tensor."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NoReturn

if TYPE_CHECKING:
    from tfmini.framework.tensor import Tensor
    from tfmini.framework.tensor_shape import TensorShape


# `ops.dense.operators` fills this in. Importing it here would be a cycle, as ops need Tensor.
IMPLEMENTATIONS: dict[str, Callable[..., Tensor]] = {}


def _apply(function: str, scope_name: str, *operands: Any) -> Tensor:
    return IMPLEMENTATIONS["arithmetic"](function, scope_name, *operands)


def _unary(function: str, scope_name: str) -> Callable[[Any], Tensor]:
    return lambda x: _apply(function, scope_name, x)


def _binary(function: str, scope_name: str) -> Callable[[Any, Any], Tensor]:
    def operator(x: Any, y: Any) -> Any:
        if getattr(y, "overrides_tensor_operators", False):  # as a SparseTensor does
            return NotImplemented
        return _apply(function, scope_name, x, y)

    return operator


def _reflected(function: str, scope_name: str) -> Callable[[Any, Any], Tensor]:
    return lambda y, x: _apply(function, scope_name, x, y)


class TensorOperators:
    """A base class. `==` stays identity, so that tensors can be the keys of a feed_dict."""

    __slots__ = ()
    __array_priority__ = 100  # makes `array * tensor` call our reflected operator

    __neg__ = _unary("negative", "Neg")
    __abs__ = _unary("abs", "Abs")
    __invert__ = _unary("logical_not", "LogicalNot")
    __add__, __radd__ = _binary("add", "add"), _reflected("add", "add")
    __sub__, __rsub__ = _binary("subtract", "sub"), _reflected("subtract", "sub")
    __mul__, __rmul__ = _binary("multiply", "mul"), _reflected("multiply", "mul")
    __truediv__, __rtruediv__ = _binary("truediv", "truediv"), _reflected("truediv", "truediv")
    __floordiv__ = _binary("floordiv", "floordiv")
    __rfloordiv__ = _reflected("floordiv", "floordiv")
    __mod__, __rmod__ = _binary("floormod", "mod"), _reflected("floormod", "mod")
    __pow__, __rpow__ = _binary("pow", "pow"), _reflected("pow", "pow")
    __matmul__, __rmatmul__ = _binary("matmul", "matmul"), _reflected("matmul", "matmul")
    __and__, __rand__ = _binary("logical_and", "and"), _reflected("logical_and", "and")
    __or__, __ror__ = _binary("logical_or", "or"), _reflected("logical_or", "or")
    __xor__, __rxor__ = _binary("logical_xor", "xor"), _reflected("logical_xor", "xor")
    __lt__ = _binary("less", "Less")
    __le__ = _binary("less_equal", "LessEqual")
    __gt__ = _binary("greater", "Greater")
    __ge__ = _binary("greater_equal", "GreaterEqual")

    @property
    def shape(self) -> TensorShape:
        raise NotImplementedError

    def get_shape(self) -> TensorShape:
        return self.shape

    def __getitem__(self, key: Any) -> Tensor:
        return IMPLEMENTATIONS["get_item"](self, key)

    def __iter__(self) -> Iterator[Tensor]:
        static = self.shape.static
        if not static or static[0] is None:
            raise TypeError(
                f"cannot iterate over a tensor of shape {self.shape}; "
                "give its first dimension a size, or use tf.map_fn"
            )
        return (self[index] for index in range(static[0]))

    def __array__(self, dtype: Any = None, copy: Any = None) -> NoReturn:
        raise NotImplementedError(
            f"{self!r} has no value until the graph runs, so NumPy cannot use it; "
            "fetch it with session.run, or use tfmini's own ops on it"
        )
