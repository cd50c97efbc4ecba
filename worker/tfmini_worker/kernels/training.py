"""The optimizers' update rules.

A rule changes the arrays of a variable and its slots in place. The dense kernel hands it their
buffers. The sparse kernel hands it copies of the touched rows, and writes those back.
"""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

from tfmini_core.dtypes import Array
from tfmini_core.ir import Node
from tfmini_core.schema import all_schemas
from tfmini_worker.environment import Environment
from tfmini_worker.kernels.indexing import check_indices
from tfmini_worker.registry import Kernel, kernel_factory
from tfmini_worker.variable import Variable, updating

R = TypeVar("R", bound=Callable[..., None])

_SWITCHES = ("use_nesterov", "update_slots", "multiply_linear_by_lr")
# As in TensorFlow, only these refuse a rate that is not positive, or a penalty that is negative.
PENALIZED = ("SparseApplyFtrl", "SparseApplyFtrlV2", "SparseApplyProximalAdagrad")


def _rule(name: str) -> Callable[[R], R]:
    """Makes a rule the kernel of Apply<name>, and of SparseApply<name> where that exists."""

    def register(rule: R) -> R:
        def make(node: Node, env: Environment) -> Kernel:
            return _kernel(rule, node)

        op_types = [op for op in (f"Apply{name}", f"SparseApply{name}") if op in all_schemas()]
        kernel_factory(*op_types)(make)
        return rule

    return register


def _kernel(rule: Callable[..., None], node: Node) -> Kernel:
    ports = all_schemas()[node.op].inputs
    count = sum(port.is_ref for port in ports)
    names = ["grad" if port.name == "delta" else port.name for port in ports[count:]]
    switches = {name: node.attrs[name] for name in _SWITCHES if name in node.attrs}

    def run(*inputs: Any) -> None:
        arguments = dict(zip(names, inputs[count:], strict=True), **switches)
        if node.op in PENALIZED:
            _check_penalties(arguments)
        if "indices" in arguments:
            _update_rows(rule, inputs[:count], **arguments)
            return
        with updating(*inputs[:count]) as buffers:
            rule(*buffers, **arguments)

    return run


def _check_penalties(arguments: dict[str, Any]) -> None:
    rate = arguments["lr"]
    if not (rate > 0 or (rate == 0 and arguments.get("multiply_linear_by_lr"))):
        raise ValueError(f"the learning rate must be positive, but is {rate}")
    for name in ("l1", "l2", "l2_shrinkage"):
        if not arguments.get(name, 0) >= 0:
            raise ValueError(f"{name} must not be negative, but is {arguments[name]}")
    if not arguments.get("lr_power", 0) <= 0:
        raise ValueError(f"lr_power must not be positive, but is {arguments['lr_power']}")


def _update_rows(
    rule: Callable[..., None],
    variables: tuple[Variable, ...],
    indices: Array,
    grad: Array,
    **arguments: Any,
) -> None:
    with updating(*variables) as tables:
        check_indices(indices, len(tables[0]))
        for chosen in _rounds(indices):
            ids = indices[chosen]
            rows = [table.take(ids, axis=0) for table in tables]
            rule(*rows, grad=grad[chosen], **arguments)
            for table, changed in zip(tables, rows, strict=True):
                table[ids] = changed


def _rounds(indices: Array) -> Iterator[Array | slice]:
    """Picks each index's first use, then each one's second, and so on: repeats apply in turn."""
    order = np.argsort(indices, kind="stable")
    ordered = indices[order]
    if (ordered[1:] != ordered[:-1]).all():
        yield slice(None)
        return
    earlier_uses = np.arange(len(ordered)) - np.searchsorted(ordered, ordered)
    for uses in range(earlier_uses.max() + 1):
        yield order[earlier_uses == uses]


def _shrunk(value: Array, amount: Array) -> Array:
    """Moved toward zero by `amount`, and no further than zero."""
    result: Array = np.sign(value) * np.maximum(np.abs(value) - amount, 0)
    return result


@_rule("GradientDescent")
def gradient_descent(var: Array, alpha: Array, grad: Array) -> None:
    var -= grad * alpha


@_rule("ProximalGradientDescent")
def proximal_gradient_descent(var: Array, alpha: Array, l1: Array, l2: Array, grad: Array) -> None:
    var -= grad * alpha
    var[...] = (_shrunk(var, alpha * l1) if l1 > 0 else var) / (1 + l2 * alpha)


@_rule("Momentum")
def momentum(
    var: Array, accum: Array, lr: Array, grad: Array, momentum: Array, use_nesterov: bool
) -> None:
    accum *= momentum
    accum += grad
    var -= grad * lr + accum * momentum * lr if use_nesterov else accum * lr


@_rule("Adagrad")
def adagrad(var: Array, accum: Array, lr: Array, grad: Array, update_slots: bool) -> None:
    if update_slots:
        accum += grad * grad
    var -= grad * lr / np.sqrt(accum)


@_rule("ProximalAdagrad")
def proximal_adagrad(
    var: Array, accum: Array, lr: Array, l1: Array, l2: Array, grad: Array
) -> None:
    accum += grad * grad
    proximal_gradient_descent(var, lr / np.sqrt(accum), l1, l2, grad)


@_rule("AdagradDA")
def adagrad_dual_averaging(
    var: Array,
    total: Array,
    squares: Array,
    grad: Array,
    lr: Array,
    l1: Array,
    l2: Array,
    global_step: Array,
) -> None:
    steps = global_step.astype(var.dtype)
    total += grad
    squares += grad * grad
    kept = _shrunk(total, l1 * steps) if l1 > 0 else total
    var[...] = -lr * kept / (l2 * steps * lr + np.sqrt(squares))


@_rule("Adam")
def adam(
    var: Array,
    m: Array,
    v: Array,
    beta1_power: Array,
    beta2_power: Array,
    lr: Array,
    beta1: Array,
    beta2: Array,
    epsilon: Array,
    grad: Array,
    use_nesterov: bool,
) -> None:
    rate = lr * np.sqrt(1 - beta2_power) / (1 - beta1_power)
    m += (grad - m) * (1 - beta1)
    v += (grad * grad - v) * (1 - beta2)
    direction = grad * (1 - beta1) + beta1 * m if use_nesterov else m
    var -= direction * rate / (np.sqrt(v) + epsilon)


@_rule("Ftrl")
@_rule("FtrlV2")
def ftrl(
    var: Array,
    accum: Array,
    linear: Array,
    grad: Array,
    lr: Array,
    l1: Array,
    l2: Array,
    lr_power: Array,
    multiply_linear_by_lr: bool,
    l2_shrinkage: Array | None = None,
) -> None:
    def scale() -> Array:
        result: Array = np.sqrt(accum) if lr_power == -0.5 else accum**-lr_power
        return result

    before = scale()
    accum += grad * grad
    after = scale()
    if l2_shrinkage is not None:  # which the accumulator does not see
        grad = grad + 2 * l2_shrinkage * var
    if multiply_linear_by_lr:
        linear += grad * lr - (after - before) * var
        l1, quadratic = l1 * lr, after + 2 * l2 * lr
    else:
        linear += grad - (after - before) / lr * var
        quadratic = after / lr + 2 * l2
    var[...] = np.where(np.abs(linear) > l1, (l1 * np.sign(linear) - linear) / quadratic, 0)


@_rule("RMSProp")
def rms_prop(
    var: Array,
    ms: Array,
    mom: Array,
    lr: Array,
    rho: Array,
    momentum: Array,
    epsilon: Array,
    grad: Array,
    mean: Array | None = None,
) -> None:
    ms += (grad * grad - ms) * (1 - rho)
    spread = ms if mean is None else ms - mean * mean
    mom *= momentum
    mom += grad * lr / np.sqrt(spread + epsilon)
    var -= mom


@_rule("CenteredRMSProp")
def centered_rms_prop(
    var: Array, mg: Array, ms: Array, mom: Array, rho: Array, grad: Array, **others: Array
) -> None:
    mg += (grad - mg) * (1 - rho)
    rms_prop(var, ms, mom, rho=rho, grad=grad, mean=mg, **others)


@_rule("Adadelta")
def adadelta(
    var: Array,
    accum: Array,
    accum_update: Array,
    lr: Array,
    rho: Array,
    epsilon: Array,
    grad: Array,
) -> None:
    accum *= rho
    accum += grad * grad * (1 - rho)
    update = np.sqrt(accum_update + epsilon) / np.sqrt(accum + epsilon) * grad
    var -= update * lr
    accum_update *= rho
    accum_update += update * update * (1 - rho)
