"""The graph's collections of variables, and the ops that initialize or check many at once."""

from collections.abc import Iterable

from tfmini.framework.build import build_op, constant, op_scope
from tfmini.framework.collections import GraphKeys, get_collection
from tfmini.framework.scopes import colocate_with, device
from tfmini.framework.tensor import Operation, Tensor
from tfmini.ops.basic import group, no_op
from tfmini.variables import initial_values
from tfmini.variables.updates import assign, is_variable_initialized
from tfmini.variables.variable import Variable
from tfmini_core import dtypes

__all__ = [
    "assert_variables_initialized",
    "global_variables",
    "global_variables_initializer",
    "local_variables",
    "local_variables_initializer",
    "model_variables",
    "moving_average_variables",
    "report_uninitialized_variables",
    "tables_initializer",
    "trainable_variables",
    "variables_initializer",
]


def global_variables(scope: str | None = None) -> list[Variable]:
    """The variables that all tasks share, and that a checkpoint holds."""
    return get_collection(GraphKeys.GLOBAL_VARIABLES, scope)


def local_variables(scope: str | None = None) -> list[Variable]:
    """The variables that are not saved, such as the counters of metrics."""
    return get_collection(GraphKeys.LOCAL_VARIABLES, scope)


def trainable_variables(scope: str | None = None) -> list[Variable]:
    """The variables that an optimizer changes unless it is told otherwise."""
    return get_collection(GraphKeys.TRAINABLE_VARIABLES, scope)


def model_variables(scope: str | None = None) -> list[Variable]:
    """The variables in the collection MODEL_VARIABLES."""
    return get_collection(GraphKeys.MODEL_VARIABLES, scope)


def moving_average_variables(scope: str | None = None) -> list[Variable]:
    """The variables of which an ExponentialMovingAverage keeps an average."""
    return get_collection(GraphKeys.MOVING_AVERAGE_VARIABLES, scope)


def variables_initializer(var_list: Iterable[Variable], name: str = "init") -> Operation:
    """An op that gives these variables their initial values."""
    given: dict[Operation, Tensor] = {}
    assigns = []
    for variable in sorted(var_list, key=lambda each: each.op.serial):
        initializer = variable.initializer
        if any(op in given for op in initial_values.variables_read(variable.initial_value)):
            with op_scope(None, f"{variable.op.name}/afresh", [variable]), colocate_with(variable):
                value = initial_values.without_uninitialized_reads(variable.initial_value, given)
                initializer = assign(variable, value, initializer.attrs.get("validate_shape")).op
        given[variable.op] = initializer.inputs[-1]
        assigns.append(initializer)
    return _run_all(assigns, name)


def global_variables_initializer() -> Operation:
    """An op that initializes all the global variables made so far."""
    return variables_initializer(global_variables())


def local_variables_initializer() -> Operation:
    """An op that initializes all the local variables made so far."""
    return variables_initializer(local_variables())


def tables_initializer(name: str = "init_all_tables") -> Operation:
    """An op that runs the collection TABLE_INITIALIZERS."""
    return _run_all(get_collection(GraphKeys.TABLE_INITIALIZERS), name)


def _run_all(ops: list[Operation], name: str) -> Operation:
    return group(*ops, name=name) if ops else no_op(name)


def report_uninitialized_variables(
    var_list: Iterable[Variable] | None = None, name: str = "report_uninitialized_variables"
) -> Tensor:
    """The names of those variables (by default, of all) that have no value yet."""
    variables = global_variables() + local_variables() if var_list is None else list(var_list)
    with op_scope(name, "report_uninitialized_variables", variables) as scope, device("/cpu:0"):
        names = constant([variable.op.name for variable in variables], dtypes.string)
        if not variables:
            return names
        ready = build_op("Pack", [is_variable_initialized(variable) for variable in variables])
        missing = build_op("Reshape", build_op("Where", build_op("LogicalNot", ready)), [-1])
        return build_op("GatherV2", names, missing, 0, name=scope)


def assert_variables_initialized(var_list: Iterable[Variable] | None = None) -> Operation | None:
    """An op that raises FailedPreconditionError if one of the variables has no value."""
    variables = global_variables() + local_variables() if var_list is None else list(var_list)
    reads = []
    for variable in variables:
        with colocate_with(variable):
            reads.append(build_op("Rank", variable))
    return group(*reads, name="assert_variables_initialized") if reads else None
