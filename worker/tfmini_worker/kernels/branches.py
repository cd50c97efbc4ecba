"""Switch, Merge, the loop, and the region that the compiler makes."""

from typing import Any

import numpy as np

from tfmini_core.dtypes import Array
from tfmini_core.graph.ir import Node
from tfmini_worker.registry import Kernel, kernel, kernel_factory
from tfmini_worker.state.environment import DEAD, Environment, Step
from tfmini_worker.tiering.loops import InterpretedLoop
from tfmini_worker.tiering.tiers import Runner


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
    interpreter = InterpretedLoop(node, env)
    return lambda variables, captured, *, step: interpreter.run(variables, captured, step)


@kernel("_Region")
def region(inputs: list[Any], *, runner: Runner, step: Step) -> list[Any]:
    return runner(inputs, step)
