"""The global step: the one variable that counts a job's updates."""

from typing import TYPE_CHECKING, Any

from tfmini.framework.collections import GraphKeys
from tfmini.framework.defaults import get_default_graph
from tfmini.framework.graph import Graph
from tfmini.framework.tensor import Tensor
from tfmini.variables.initializers import Zeros
from tfmini.variables.scopes import get_variable
from tfmini.variables.variable import Variable
from tfmini_core import dtypes

if TYPE_CHECKING:
    from tfmini.sessions.session import Session

__all__ = [
    "assert_global_step",
    "create_global_step",
    "get_global_step",
    "get_or_create_global_step",
    "global_step",
]


def global_step(sess: "Session", global_step_tensor: Variable | Tensor) -> int:
    """The global step's current value."""
    return int(sess.run(global_step_tensor))


def get_global_step(graph: Graph | None = None) -> Any:
    """What is in the collection GLOBAL_STEP, or else the tensor "global_step:0", or else None."""
    graph = graph or get_default_graph()
    found = graph.get_collection(GraphKeys.GLOBAL_STEP)
    if len(found) > 1:
        names = ", ".join(each.name for each in found)
        raise ValueError(f"the collection GLOBAL_STEP must hold one variable, but holds {names}")
    if not found:
        found = graph.get_collection(GraphKeys.GLOBAL_VARIABLES, "global_step:0")
    if not found:
        named = (op for op in graph.get_operations() if op.name == GraphKeys.GLOBAL_STEP)
        found = [tensor for op in named for tensor in op.outputs]
    if not found:
        return None
    assert_global_step(found[0])
    return found[0]


def create_global_step(graph: Graph | None = None) -> Variable:
    """Makes the global step, an int64 that starts at 0."""
    graph = graph or get_default_graph()
    if get_global_step(graph) is not None:
        raise ValueError("the graph has a global step; use tf.train.get_or_create_global_step")
    keys = [GraphKeys.GLOBAL_VARIABLES, GraphKeys.GLOBAL_STEP]
    with graph.as_default():
        step: Variable = get_variable(
            GraphKeys.GLOBAL_STEP, [], dtypes.int64, Zeros(), trainable=False, collections=keys
        )
    return step


def get_or_create_global_step(graph: Graph | None = None) -> Any:
    """The graph's global step, which is made if there is none."""
    step = get_global_step(graph)
    return create_global_step(graph) if step is None else step


def assert_global_step(global_step_tensor: Any) -> None:
    """Raises TypeError unless this is an integer scalar."""
    step = global_step_tensor
    if not isinstance(step, Variable | Tensor) or not step.dtype.is_integer or step.shape.rank:
        raise TypeError(f"the global step must be an integer scalar, but is {step!r}")
