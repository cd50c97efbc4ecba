"""Switch, Merge, the loop, and the region that the compiler makes."""

import itertools
from typing import Any

import numpy as np

from tfmini_core.dtypes import Array
from tfmini_core.ir import Node
from tfmini_worker.environment import DEAD, Environment, Step
from tfmini_worker.registry import Kernel, kernel, kernel_factory
from tfmini_worker.tiering import Runner, make_body_runner


@kernel("Switch")
def switch(data: Any, predicate: Array) -> tuple[Any, Any]:
    return (DEAD, data) if predicate else (data, DEAD)


@kernel("Merge")
def merge(inputs: list[Any]) -> tuple[Any, Any]:
    for index, value in enumerate(inputs):
        if value is not DEAD:
            return value, np.array(index, np.int32)
    return DEAD, DEAD


@kernel_factory("_While")
def loop(node: Node, env: Environment) -> Kernel:
    cond, body = (make_body_runner(node.attrs[name], env) for name in ("cond", "body"))

    def run(variables: list[Any], captured: list[Any], *, step: Step) -> list[Any]:
        for number in itertools.count():
            step.cancellation.check()
            iteration = step.in_iteration(number)
            (predicate,) = cond(variables + captured, iteration)
            if predicate.shape:
                raise ValueError(f"the predicate must be a scalar, but has shape {predicate.shape}")
            if not predicate:
                break
            variables = body(variables + captured, iteration)
        return variables

    return run


@kernel("_Region")
def region(inputs: list[Any], *, runner: Runner, step: Step) -> list[Any]:
    return runner(inputs, step)
