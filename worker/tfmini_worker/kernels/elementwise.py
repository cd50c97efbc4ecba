"""The elementwise ops, each of which is a row of one table."""

from typing import Any

from tfmini_core.dtypes import Array
from tfmini_core.graph.ir import Node
from tfmini_worker.numerics.elementwise import ELEMENTWISE
from tfmini_worker.registry import Kernel, kernel_factory
from tfmini_worker.state.environment import Environment


@kernel_factory(*ELEMENTWISE)
def elementwise(node: Node, env: Environment) -> Kernel:
    row = ELEMENTWISE[node.op]
    align = row.align
    if align is None:
        return row.numpy

    def run(*inputs: Array) -> Any:
        shapes = align([x.shape for x in inputs], node.attrs)
        return row.numpy(*(x.reshape(shape) for x, shape in zip(inputs, shapes)))

    return run
