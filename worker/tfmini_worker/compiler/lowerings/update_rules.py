"""The optimizers' update rules, for lanes. Each follows its twin in `kernels/training.py`.

A rule takes the variable and its slots, then the op's other inputs by name, and returns the new
values of the first.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from tfmini_worker.kernels.elementwise_jit import relu, sign
from tfmini_worker.lanes import Emitter, Lanes

State: TypeAlias = tuple[Lanes, ...]


def _shrunk(e: Emitter, value: Lanes, amount: Lanes, l1: Lanes) -> Lanes:
    return e.select(l1 > 0, sign(e, value) * relu(e, e.call("fabs", value) - amount), value)


def gradient_descent(e: Emitter, var: Lanes, alpha: Lanes, grad: Lanes) -> State:
    return (var - grad * alpha,)


def proximal_gradient_descent(
    e: Emitter, var: Lanes, alpha: Lanes, l1: Lanes, l2: Lanes, grad: Lanes
) -> State:
    return (_shrunk(e, var - grad * alpha, alpha * l1, l1) / (1 + l2 * alpha),)


def momentum(
    e: Emitter,
    var: Lanes,
    accum: Lanes,
    lr: Lanes,
    grad: Lanes,
    momentum: Lanes,
    use_nesterov: bool,
) -> State:
    accum = accum * momentum + grad
    return var - (grad * lr + accum * momentum * lr if use_nesterov else accum * lr), accum


def adagrad(
    e: Emitter, var: Lanes, accum: Lanes, lr: Lanes, grad: Lanes, update_slots: bool
) -> State:
    if update_slots:
        accum += grad * grad
    return var - grad * lr / e.call("sqrt", accum), accum


def proximal_adagrad(
    e: Emitter, var: Lanes, accum: Lanes, lr: Lanes, l1: Lanes, l2: Lanes, grad: Lanes
) -> State:
    accum += grad * grad
    return *proximal_gradient_descent(e, var, lr / e.call("sqrt", accum), l1, l2, grad), accum


def adagrad_dual_averaging(
    e: Emitter,
    var: Lanes,
    total: Lanes,
    squares: Lanes,
    grad: Lanes,
    lr: Lanes,
    l1: Lanes,
    l2: Lanes,
    global_step: Lanes,
) -> State:
    steps = e.cast(global_step, e.dtype(var))
    total, squares = total + grad, squares + grad * grad
    kept = _shrunk(e, total, l1 * steps, l1)
    return -lr * kept / (l2 * steps * lr + e.call("sqrt", squares)), total, squares


def adam_rate(e: Emitter, lr: Lanes, beta1_power: Lanes, beta2_power: Lanes) -> Lanes:
    return lr * e.call("sqrt", 1 - beta2_power) / (1 - beta1_power)


def adam(
    e: Emitter,
    var: Lanes,
    m: Lanes,
    v: Lanes,
    rate: Lanes,
    beta1: Lanes,
    beta2: Lanes,
    epsilon: Lanes,
    grad: Lanes,
    use_nesterov: bool,
) -> State:
    m += (grad - m) * (1 - beta1)
    v += (grad * grad - v) * (1 - beta2)
    direction = grad * (1 - beta1) + beta1 * m if use_nesterov else m
    return var - direction * rate / (e.call("sqrt", v) + epsilon), m, v


def ftrl(
    e: Emitter,
    var: Lanes,
    accum: Lanes,
    linear: Lanes,
    grad: Lanes,
    lr: Lanes,
    l1: Lanes,
    l2: Lanes,
    multiply_linear_by_lr: bool,
    lr_power: Lanes | None = None,  # None for the usual -0.5
    l2_shrinkage: Lanes | None = None,
) -> State:
    def scale(total: Lanes) -> Lanes:
        return e.call("sqrt", total) if lr_power is None else e.call("pow", total, -lr_power)

    before = scale(accum)
    accum += grad * grad
    after = scale(accum)
    if l2_shrinkage is not None:
        grad += 2 * l2_shrinkage * var
    if multiply_linear_by_lr:
        linear += grad * lr - (after - before) * var
        l1, quadratic = l1 * lr, after + 2 * l2 * lr
    else:
        linear += grad - (after - before) / lr * var
        quadratic = after / lr + 2 * l2
    pulled = e.call("copysign", l1, linear) - linear
    return e.select(e.call("fabs", linear) > l1, pulled / quadratic, 0), accum, linear


def rms_prop(
    e: Emitter,
    var: Lanes,
    ms: Lanes,
    mom: Lanes,
    lr: Lanes,
    rho: Lanes,
    momentum: Lanes,
    epsilon: Lanes,
    grad: Lanes,
    mean: Lanes | None = None,
) -> State:
    ms += (grad * grad - ms) * (1 - rho)
    spread = ms if mean is None else ms - mean * mean
    mom = mom * momentum + grad * lr / e.call("sqrt", spread + epsilon)
    return var - mom, ms, mom


def centered_rms_prop(
    e: Emitter, var: Lanes, mg: Lanes, ms: Lanes, mom: Lanes, rho: Lanes, grad: Lanes, **more: Lanes
) -> State:
    mg += (grad - mg) * (1 - rho)
    var, ms, mom = rms_prop(e, var, ms, mom, rho=rho, grad=grad, mean=mg, **more)
    return var, mg, ms, mom


def adadelta(
    e: Emitter,
    var: Lanes,
    accum: Lanes,
    accum_update: Lanes,
    lr: Lanes,
    rho: Lanes,
    epsilon: Lanes,
    grad: Lanes,
) -> State:
    accum = accum * rho + grad * grad * (1 - rho)
    update = e.call("sqrt", accum_update + epsilon) / e.call("sqrt", accum + epsilon) * grad
    return var - update * lr, accum, accum_update * rho + update * update * (1 - rho)


RULES: dict[str, Callable[..., State]] = {
    "GradientDescent": gradient_descent,
    "ProximalGradientDescent": proximal_gradient_descent,
    "Momentum": momentum,
    "Adagrad": adagrad,
    "ProximalAdagrad": proximal_adagrad,
    "AdagradDA": adagrad_dual_averaging,
    "Adam": adam,
    "Ftrl": ftrl,
    "FtrlV2": ftrl,
    "RMSProp": rms_prop,
    "CenteredRMSProp": centered_rms_prop,
    "Adadelta": adadelta,
}
