"""Filters, and following a NaN or an infinity back to where it came from."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tfmini_core.services.watching import NAMELESS, Observation, count_non_finite
from tfmini_tools.debugger.record import StepRecord

Filter: TypeAlias = Callable[[Observation, Any], Any]

_CARRIERS = frozenset({"Merge", "Enter", "VariableV2", "VarHandleOp"})


def has_inf_or_nan(datum: Observation | None, tensor: Any) -> bool:
    """The filter for a tensor with a NaN or an infinity in it."""
    if tensor is None and datum is not None:
        return not datum.is_finite
    return any(count_non_finite(np.asarray(tensor)))


def passing(record: StepRecord, test: Filter) -> list[Observation]:
    """The tensors that pass. Only `has_inf_or_nan` can judge one that was too large to keep."""
    if test is has_inf_or_nan:
        return [each for each in record.tensors if not each.is_finite]
    return [each for each in record.tensors if each.value is not None and test(each, each.value)]


class NonFiniteCause(NamedTuple):
    cause: Observation  # the first tensor in the chain that is not finite
    symptom: Observation  # the first NaN or, if there is none, the first infinity that was made
    was_made: bool  # by `cause`, from finite inputs; otherwise it came into the step like that


def find_non_finite_cause(record: StepRecord) -> NonFiniteCause | None:
    """Goes back from the first NaN, so that a harmless infinity elsewhere is not blamed."""
    bad = [each for each in record.tensors if not each.is_finite]
    if not bad:
        return None
    made = [each for each in bad if _produces_non_finite(record, each)]
    cause = symptom = next((each for each in bad if each.nans), (made or bad)[0])
    while sources := [each for _, each in record.inputs_of(cause) if each and not each.is_finite]:
        cause = sources[0]
    if _only_forwards(record, cause) and made and bad.index(made[0]) < bad.index(cause):
        cause = made[0]
    return NonFiniteCause(cause, symptom, cause in made)


def _produces_non_finite(record: StepRecord, tensor: Observation) -> bool:
    if not tensor.is_computed or not tensor.inputs or NAMELESS in tensor.inputs:
        return False
    return all(each is None or each.is_finite for _, each in record.inputs_of(tensor))


def _only_forwards(record: StepRecord, tensor: Observation) -> bool:
    """Whether the value is from an earlier iteration or from state, and so was made before."""
    if tensor.is_computed:
        return NAMELESS in tensor.inputs
    return record.op(tensor.node) in _CARRIERS
