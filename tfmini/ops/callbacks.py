"""Calling Python from a graph."""

from collections.abc import Callable, Sequence
from typing import Any

from tfmini.framework.build import TensorLike, build_operation, graph_of
from tfmini.framework.gradient_rules import no_gradient
from tfmini_core.graph.callbacks import Callback

__all__ = ["numpy_function", "py_func"]

no_gradient("PyFunc", "PyFuncStateless")


def py_func(
    func: Callable[..., Any],
    inp: Sequence[TensorLike],
    Tout: Any,
    stateful: bool = True,
    name: str | None = None,
) -> Any:
    """Calls `func` on the values of `inp`. The op must be placed in this process."""
    if not callable(func):
        raise TypeError(f"func must be callable, but is {func!r}")
    callback = Callback(func)
    graph_of(inp).extensions.setdefault(Callback, []).append(callback)
    is_list = isinstance(Tout, list | tuple)
    op_type = "PyFunc" if stateful else "PyFuncStateless"
    types = Tout if is_list else [Tout]
    op = build_operation(op_type, list(inp), token=callback.token, Tout=types, name=name)
    if not op.outputs:
        return op
    return op.outputs if is_list else op.outputs[0]


numpy_function = py_func
