"""What all metrics share: each is a function of running totals, which are local variables."""

import posixpath
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple, TypeAlias

from tfmini.framework.collections import GraphKeys
from tfmini.framework.tensor import Tensor
from tfmini.ops.basic import identity
from tfmini.ops.dense import array
from tfmini.variables.variable import Variable
from tfmini_core.dtypes import DType

Collections: TypeAlias = Collection[str] | None
Metric: TypeAlias = tuple[Tensor, Tensor]


class Total(NamedTuple):
    variable: Variable
    updated: Tensor  # with this batch added


def metric_variable(shape: Any, dtype: DType, name: str) -> Variable:
    keys = [GraphKeys.LOCAL_VARIABLES, GraphKeys.METRIC_VARIABLES]
    return Variable(lambda: array.zeros(shape, dtype), False, keys, name=name)


def running_total(name: str, amount: Tensor, shape: Any) -> Total:
    variable = metric_variable(shape, amount.dtype.base_dtype, name)
    return Total(variable, variable.assign_add(amount))


def build_metric(
    compute: Callable[..., Tensor],
    totals: Sequence[Total],
    metrics_collections: Collections,
    updates_collections: Collections,
) -> Metric:
    """`compute` of the totals as they stand, and of the totals with this batch added."""
    scope = posixpath.commonpath([posixpath.dirname(total.variable.name) for total in totals])
    graph = totals[0].variable.graph
    with graph.as_default(), graph.name_scope(f"{scope}/"):
        value = identity(compute(*(total.variable.value() for total in totals)), "value")
        update = identity(compute(*(total.updated for total in totals)), "update_op")
    return collected(value, update, metrics_collections, updates_collections)


def collected(
    value: Tensor,
    update: Tensor,
    metrics_collections: Collections,
    updates_collections: Collections,
) -> Metric:
    value.graph.add_to_collections(metrics_collections or (), value)
    value.graph.add_to_collections(updates_collections or (), update)
    return value, update
