"""The usual op to run when a model has been loaded."""

from tfmini.framework.defaults import get_default_graph
from tfmini.framework.tensor import Operation
from tfmini.ops.basic import group
from tfmini.variables.groups import (
    global_variables_initializer,
    local_variables_initializer,
    tables_initializer,
)

__all__ = ["main_op", "main_op_with_restore"]


def main_op() -> Operation:
    """Initializes all variables and tables. As in TensorFlow, that undoes the restore."""
    return group(
        global_variables_initializer(), local_variables_initializer(), tables_initializer()
    )


def main_op_with_restore(restore_op_name: str) -> Operation:
    """`main_op`, and the named op with it."""
    graph = get_default_graph()
    with graph.control_dependencies([main_op()]):
        return group(graph.as_graph_element(restore_op_name))
