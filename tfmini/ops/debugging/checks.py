"""`Assert`, and the checks for NaN and infinity."""

from collections.abc import Iterable
from typing import Any

from tfmini.framework.build import (
    TensorLike,
    build_op,
    build_operation,
    convert_to_tensor,
    op_scope,
)
from tfmini.framework.defaults import get_default_graph
from tfmini.framework.gradient_rules import gradient, no_gradient
from tfmini.framework.tensor import Operation, Tensor
from tfmini.ops.basic import group
from tfmini.ops.ordering import with_dependencies

__all__ = ["Assert", "add_check_numerics_ops", "check_numerics", "verify_tensor_all_finite"]

no_gradient("Assert")


def Assert(
    condition: TensorLike,
    data: Iterable[Any],
    summarize: int | None = None,
    name: str | None = None,
) -> Operation:
    """An op that fails, showing `data`, if `condition` is false, in a run that needs it."""
    data = list(data)
    with op_scope(name, "Assert", [condition, *data]):
        return build_operation("Assert", condition, data, summarize=summarize)


def check_numerics(tensor: TensorLike, message: str, name: str | None = None) -> Tensor:
    """The same value, but an error that starts with `message` if it has a NaN or an infinity."""
    return build_op("CheckNumerics", tensor, message=message, name=name)


@gradient("CheckNumerics")
def _check_numerics_grad(op: Operation, g: Tensor) -> Tensor:
    return check_numerics(g, f"in the gradient: {op.attrs['message']}")


def verify_tensor_all_finite(
    t: TensorLike = None,
    msg: str | None = None,
    name: str | None = None,
    x: TensorLike = None,
    message: str | None = None,
) -> Any:
    """`check_numerics`, on the tensor's own device, that leaves the gradient unchecked."""
    value, text = x if t is None else t, message if msg is None else msg
    if value is None or text is None:
        raise ValueError("verify_tensor_all_finite needs a tensor and a message")
    with op_scope(name, "VerifyFinite", [value]):
        tensor = convert_to_tensor(value, name="x")
        with tensor.graph.colocate_with(tensor):
            return with_dependencies([check_numerics(tensor, text)], tensor)


def add_check_numerics_ops() -> Operation:
    """An op that checks each float tensor built so far, in order, and names the first bad one."""
    graph = get_default_graph()
    checks: list[Tensor] = []
    for op in graph.get_operations():
        for tensor in (each for each in op.outputs if each.dtype.is_floating):
            if op.control_context is not None:
                raise ValueError(
                    f"add_check_numerics_ops cannot check '{tensor.name}', which is inside a "
                    "branch or a loop; call tf.check_numerics there"
                )
            if not tensor.dtype.is_ref:  # a variable is checked where it is read
                with graph.control_dependencies(checks[-1:]):
                    checks.append(check_numerics(tensor, tensor.name))
    return group(checks[-1:])
