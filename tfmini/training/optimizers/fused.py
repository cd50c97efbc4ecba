"""What the standard optimizers share: each step is one Apply or SparseApply op for a variable."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from tfmini.framework.build import build_operation, convert_to_tensor
from tfmini.framework.indexed_slices import IndexedSlices
from tfmini.framework.tensor import Operation, Tensor
from tfmini.ops.dense import math
from tfmini.training.optimizers.base import Optimizer, Update
from tfmini.variables.initializers import Constant
from tfmini.variables.variable import Variable
from tfmini_core.schema import find_schema


class FusedOptimizer(Optimizer):
    """An optimizer that is described by its op, its slots and its hyperparameters."""

    # The attribute that holds each of the op's scalar inputs. `_prepare` puts it as a tensor in the
    # attribute with `_TENSOR` appended. Both have TensorFlow's names, which subclasses rely on.
    _HYPERPARAMETERS: ClassVar[Mapping[str, str]]
    _TENSOR: ClassVar[str] = "_tensor"

    def __init__(
        self,
        use_locking: bool,
        name: str,
        rule: str,
        initial_slots: Mapping[str, float],
        **attrs: bool,
    ) -> None:
        """`rule` ends the op's type. The slots are in the order of the op's inputs."""
        super().__init__(use_locking, name)
        self._rule = rule
        self._initial_slots = initial_slots
        self._attrs = attrs

    def _create_slots(self, var_list: Sequence[Variable]) -> None:
        for var in var_list:
            for slot_name in self._initial_slots:
                self._create_slot(var, slot_name, self._name)

    def _create_slot(self, var: Variable, slot_name: str, op_name: str) -> None:
        initializer = Constant(self._initial_slots[slot_name])
        self._get_or_make_slot_with_initializer(
            var, initializer, var.shape, var.dtype.base_dtype, slot_name, op_name
        )

    def _prepare(self) -> None:
        for attribute in dict.fromkeys(self._HYPERPARAMETERS.values()):
            value = self._call_if_callable(getattr(self, attribute))
            setattr(self, attribute + self._TENSOR, convert_to_tensor(value, name=attribute[1:]))

    def _scalars(self, var: Variable) -> dict[str, Tensor]:
        """The op's scalar inputs, by name."""
        return {
            port: math.cast(getattr(self, attribute + self._TENSOR), var.dtype.base_dtype)
            for port, attribute in self._HYPERPARAMETERS.items()
        }

    def _apply_dense(self, grad: Tensor, var: Variable) -> Update:
        return self._build(f"Apply{self._rule}", var, grad=grad, delta=grad)

    def _apply_sparse(self, grad: IndexedSlices, var: Variable) -> Update:
        return self._build(f"SparseApply{self._rule}", var, grad=grad.values, indices=grad.indices)

    def _build(self, op_type: str, var: Variable, **gradient: Tensor) -> Operation:
        variables = [var, *(self._slots[name][var] for name in self._initial_slots)]
        named = self._scalars(var) | gradient
        others = [named[port.name] for port in find_schema(op_type).inputs[len(variables) :]]
        attrs: dict[str, Any] = {"use_locking": self._use_locking, **self._attrs}
        return build_operation(op_type, *variables, *others, **attrs)
